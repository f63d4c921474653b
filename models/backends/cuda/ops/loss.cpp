#include "models/backends/cuda/kernels/loss.hpp"

#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/loss.hpp"

namespace hpctrain::models::cuda {

std::unique_ptr<Operator> operator_for(const Loss& step, const OperatorContext& context) {
  // nvcc checks no switch in device code, so this call shows the host compiler the one that picks the formula.
  visit_value_loss(step.options.kind, [](auto /*formula*/) {});
  const Queue queue = context.queue;
  const Precision precision = precision_of(step.element, context.options.precision);
  const size_t partials_bytes = loss_partials_bytes(queue);
  const size_t dice_bytes = context.largest_need([&](int64_t samples) {
    return step.options.kind == LossKind::dice ? dice_scratch_bytes(queue, step.shape, samples) : 0;
  });
  return as_operator(partials_bytes + dice_bytes, [=](const Pass& pass, const Addresses& at, std::byte* scratch) {
    const LossOperands operands{.precision = precision,
                                .samples = pass.samples,
                                .positions = step.shape.positions(),
                                .channels = step.shape.channels,
                                .output = at.of<void>(step.output),
                                .targets = at.of<std::byte>(step.targets),
                                .class_weights = at.of<float>(step.class_weights),
                                .doutput = at.of<void>(step.doutput),
                                .step_statistics = at.of<StepStatistics>(step.step_statistics),
                                .partials = reinterpret_cast<LossSums*>(scratch)};
    if (step.is_weighted()) return take_weighted_loss(queue, operands, step, at);
    switch (step.options.kind) {
      case LossKind::cross_entropy:
        take_cross_entropy(queue, operands, CrossEntropy(step.options, operands.channels));
        break;
      case LossKind::dice: take_dice(queue, operands, scratch + partials_bytes); break;
      case LossKind::bce:
      case LossKind::mse:
      case LossKind::l1:
      case LossKind::huber: return take_value_loss(queue, operands, step.options.kind);
    }
    const ClassCounts counts{at.of<double>(step.class_counts), at.of<double>(step.confusion), operands.channels};
    if (counts.wanted()) count_classes(queue, operands, counts);
  });
}

}  // namespace hpctrain::models::cuda
