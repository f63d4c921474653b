#include "models/backends/cuda/kernels/update.hpp"

#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/optimizer.hpp"

namespace hpctrain::models::cuda {

std::unique_ptr<Operator> operator_for(const ClipAndCheckFinite& step, const OperatorContext& context) {
  const size_t bytes = clip_scratch_bytes();
  return as_operator(bytes, [step, queue = context.queue](const Pass&, const Addresses& at, void* scratch) {
    run_step(queue, step, at, static_cast<Sums*>(scratch));
  });
}

std::unique_ptr<Operator> operator_for(const UpdateWeights& step, const OperatorContext& context) {
  const size_t bytes = update_scratch_bytes(step);
  return as_operator(bytes, [step, context](const Pass&, const Addresses& at, void* scratch) {
    run_step(context.queue, context.options.precision, step, at, static_cast<Sums*>(scratch));
  });
}

std::unique_ptr<Operator> operator_for(const AverageWeights& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass&, const Addresses& at, std::byte*) {
    run_step(context.queue, context.options.precision, step, at);
  });
}

std::unique_ptr<Operator> operator_for(const UpdateRunningStatistics& step, const OperatorContext& context) {
  return as_operator(
      0, [step, queue = context.queue](const Pass&, const Addresses& at, std::byte*) { run_step(queue, step, at); });
}

}  // namespace hpctrain::models::cuda
