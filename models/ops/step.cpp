#include "models/ops/step.hpp"

#include "models/ops/registry.hpp"

namespace hpctrain::models {

Operands operands_of(const Step& step, const PassSize& pass) {
  Operands operands = std::visit([&](const auto& kind) { return kind.operands(pass); }, step);
  std::erase_if(operands, [](const Operand& operand) { return !operand.buffer; });
  return operands;
}

Cost cost_of(const Step& step, int64_t samples, Precision precision) {
  return std::visit([&](const auto& kind) { return kind.cost({samples, samples, precision}); }, step);
}

bool is_conv_or_gemm(const Step& step) {
  const auto has_weights = [](const auto& kind) {
    return requires { kind.geometry.flops(); };
  };
  return std::holds_alternative<MatMul>(step) || std::holds_alternative<AttentionForward>(step) ||
         std::holds_alternative<AttentionBackward>(step) || std::visit(has_weights, step);
}

}  // namespace hpctrain::models
