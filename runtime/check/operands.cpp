#include "runtime/check/operands.hpp"

#include <algorithm>

#include "models/ops/registry.hpp"

namespace hpctrain::check {
namespace {

Operand as_compared(const models::Operand& operand) {
  using models::Element;
  switch (operand.element) {
    case Element::activation:
    case Element::float32: return {operand, Operand::Type::floats, operand.count};
    case Element::int32: return {operand, Operand::Type::words, operand.count};
    case Element::pool_choice: return {operand, Operand::Type::choices, operand.count};
    case Element::input_channel: return {operand, Operand::Type::channels, operand.count};
    case Element::float64: return {operand, Operand::Type::doubles, operand.count};
    case Element::step_statistics:
      return {operand, Operand::Type::doubles, sizeof(models::StepStatistics) / sizeof(double)};
    case Element::clip_state: return {operand, Operand::Type::clip_state, 3};
    case Element::byte: break;
  }
  return {operand, Operand::Type::bytes, operand.count};
}

// A probability near 1 has an error of this size, which stays when the target is subtracted from it.
double error_of_probabilities(const models::Loss& step) {
  const LossOptions& loss = step.options;
  double error = loss.takes_logits() ? 2e-6 : 0;
  if (!loss.channel_weights().empty()) error *= std::ranges::max(loss.channel_weights());
  return loss.kind == LossKind::dice ? error / step.shape.positions() : error;
}

}  // namespace

std::vector<Operand> operands_of(const models::Step& step, int64_t samples, int64_t micro_batch) {
  std::vector<Operand> operands;
  for (const models::Operand& declared : models::operands_of(step, {samples, micro_batch})) {
    Operand& operand = operands.emplace_back(as_compared(declared));
    // A copy must be exact, and what it leaves alone need not be a number.
    if (std::holds_alternative<models::CopySlice>(step)) operand.type = Operand::Type::words;
    if (const auto* loss = std::get_if<models::Loss>(&step)) {
      const int64_t terms = operand.buffer == loss->step_statistics ? samples * loss->shape.elements() : 1;
      operand.absolute_error = error_of_probabilities(*loss) * terms;
    }
  }
  return operands;
}

}  // namespace hpctrain::check
