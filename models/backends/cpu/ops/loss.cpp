#include "models/backends/cpu/ops/loss.hpp"

#include <array>

#include "models/backends/as_operator.hpp"
#include "models/backends/common/weighted_loss.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/ops/loss.hpp"

namespace hpctrain::models::cpu {
namespace {

/// Elements that are worked on as floats at a time, within the nearest cache.
constexpr int64_t strip_elements = 2048;

/// Turns `values` from outputs into their gradients.
template <typename Formula>
LossSums take_strip(float* values, const float* targets, int64_t count) {
  double loss = 0;
  double score = 0;
  int32_t counted = 0;
#pragma omp simd reduction(+ : loss, score, counted)
  for (int64_t i = 0; i < count; ++i) {
    const ElementLoss element = element_loss<Formula>(values[i], targets[i]);
    counted += has_target(targets[i]) ? 1 : 0;
    loss += element.loss;
    score += element.score;
    values[i] = element.gradient;
  }
  return {loss, static_cast<double>(counted), score, static_cast<double>(counted)};
}

LossSums take_strip(LossKind kind, float* values, const float* targets, int64_t count) {
  LossSums sums{};
  vectorised([&] {
    visit_value_loss(kind, [&]<typename Formula>(Formula) { sums = take_strip<Formula>(values, targets, count); });
  });
  return sums;
}

template <typename T>
class ValueLoss final : public Operator {
 public:
  ValueLoss(const Loss& step, const OperatorOptions& options)
      : step_(step), most_tasks_(ceil_div(largest_pass(options) * step.shape.elements(), task_elements)) {}

  size_t workspace_bytes() const override { return most_tasks_ * sizeof(LossSums); }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const T* output = buffers.of<const T>(step_.output);
    const auto* targets = buffers.of<const float>(step_.targets);
    T* doutput = buffers.of<T>(step_.doutput);
    const int64_t count = pass.samples * step_.shape.elements();
    const std::span shares(reinterpret_cast<LossSums*>(workspace), ceil_div(count, task_elements));
    for_each_task(std::ssize(shares), [&](int64_t task) {
      std::array<float, strip_elements> strip;
      LossSums sums{};
      const int64_t end = std::min(count, (task + 1) * task_elements);
      for (int64_t at = task * task_elements; at < end; at += strip_elements) {
        const int64_t length = std::min(strip_elements, end - at);
        vectorised([&] { convert(output + at, strip.data(), length); });
        add_loss_sums(sums, take_strip(step_.options.kind, strip.data(), targets + at, length));
        if (doutput) vectorised([&] { convert(strip.data(), doutput + at, length); });
      }
      shares[task] = sums;
    });
    add_to_step_statistics(*buffers.of<StepStatistics>(step_.step_statistics), shares);
  }

 private:
  Loss step_;
  int64_t most_tasks_;
};

OperatorPointer weighted_loss_operator(const Loss& step, const OperatorOptions& options) {
  const int64_t block = items_in_task(step.shape.channels);
  const size_t bytes = ceil_div(largest_pass(options) * step.shape.positions(), block) * sizeof(LossSums);
  return as_operator(bytes, [=](const Pass& pass, const Addresses& at, std::byte* workspace) {
    const int64_t count = pass.samples * step.shape.positions();
    const std::span shares(reinterpret_cast<LossSums*>(workspace), ceil_div(count, block));
    visit_cpu_precision(options.precision, [&]<typename T>(std::type_identity<T>) {
      const WeightedLoss<T> loss = bind_weighted_loss<T>(step, at);
      for_each_task(std::ssize(shares), [&](int64_t task) {
        LossSums sums{};
        loss.add_positions(task * block, std::min(count, (task + 1) * block), sums);
        shares[task] = sums;
      });
    });
    add_to_step_statistics(*at.of<StepStatistics>(step.step_statistics), shares);
  });
}

}  // namespace

OperatorPointer operator_for(const Loss& step, const OperatorOptions& options) {
  if (step.is_weighted()) return weighted_loss_operator(step, options);
  switch (step.options.kind) {
    case LossKind::cross_entropy:
    case LossKind::dice: return label_loss_operator(step, options);
    case LossKind::bce:
    case LossKind::mse:
    case LossKind::l1:
    case LossKind::huber: break;
  }
  return make_typed<ValueLoss>(options.precision, step, options);
}

}  // namespace hpctrain::models::cpu
