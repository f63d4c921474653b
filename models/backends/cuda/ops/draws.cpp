#include "models/backends/cuda/kernels/augmentation.hpp"
#include "models/backends/cuda/kernels/dropout.hpp"
#include "models/backends/cuda/kernels/input.hpp"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/dropout.hpp"
#include "models/ops/load_input.hpp"

// These operators draw random numbers from the samples' keys.

namespace hpctrain::models::cuda {
namespace {

size_t views_bytes(const OperatorContext& context) {
  return context.largest_need([](int64_t samples) { return samples * sizeof(View); });
}

}  // namespace

std::unique_ptr<Operator> operator_for(const LoadInput& step, const OperatorContext& context) {
  const bool moves = step.augmentation.moves.any();
  const Augmenter augmenter(step.augmentation, step.shape, step.strides);
  return as_operator(moves ? views_bytes(context) : 0, [=](const Pass& pass, const Addresses& at, void* scratch) {
    auto* views = moves ? static_cast<View*>(scratch) : nullptr;
    if (moves) draw_views(context.queue, augmenter, pass.samples, at.of<SampleKey>(step.keys), views);
    load_input(context.queue, context.options.precision, step, pass.samples, views, at.of<std::byte>(step.stored),
               at.of<InputChannel>(step.channels), at.of<void>(step.y));
  });
}

std::unique_ptr<Operator> operator_for(const MoveTargets& step, const OperatorContext& context) {
  const Augmenter augmenter(step);
  return as_operator(
      views_bytes(context), [=, queue = context.queue](const Pass& pass, const Addresses& at, void* scratch) {
        auto* views = static_cast<View*>(scratch);
        draw_views(queue, augmenter, pass.samples, at.of<SampleKey>(step.keys), views);
        move_targets(queue, step, pass.samples, views, at.of<std::byte>(step.targets), at.of<void>(step.moved));
      });
}

std::unique_ptr<Operator> operator_for(const Dropout& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    drop_out(context.queue, context.options.precision, step, pass.samples, at.of<SampleKey>(step.keys),
             at.of<void>(step.x), at.of<void>(step.y));
  });
}

}  // namespace hpctrain::models::cuda
