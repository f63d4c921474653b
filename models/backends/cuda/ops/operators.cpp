#include "models/backends/cuda/ops/operators.hpp"

#include "models/backends/cuda/kernels/max_pool.hpp"
#include "models/backends/cuda/kernels/moments.hpp"
#include "models/backends/cuda/kernels/window_sums.hpp"
#include "models/ops/global_avg_pool.hpp"
#include "models/ops/max_pool.hpp"
#include "models/ops/window_sum.hpp"

// These operators only hand their buffers to a kernel.

namespace hpctrain::models::cuda {

std::unique_ptr<Operator> operator_for(const MaxPoolForward& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    max_pool(context.queue, context.options.precision, step.geometry, pass.samples, at.of<void>(step.x), nullptr,
             at.of<void>(step.y), at.of<PoolChoice>(step.choices));
  });
}

std::unique_ptr<Operator> operator_for(const MaxPoolBackward& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    max_pool_backward(context.queue, context.options.precision, step.geometry, pass.samples, at.of<void>(step.dy),
                      at.of<PoolChoice>(step.choices), {}, at.of<void>(step.dx));
  });
}

std::unique_ptr<Operator> operator_for(const SumWindows& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    sum_windows(context.queue, context.options.precision, step, pass.samples, at.of<void>(step.x), at.of<void>(step.y));
  });
}

std::unique_ptr<Operator> operator_for(const SpreadWindows& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    spread_windows(context.queue, context.options.precision, step, pass.samples, at.of<void>(step.dy),
                   at.of<void>(step.dx));
  });
}

std::unique_ptr<Operator> operator_for(const GlobalAvgPoolForward& step, const OperatorContext& context) {
  const auto tiling = [step, context](int64_t samples) {
    return make_tiling(context.queue, context.options.precision, step.input, samples, 1, summing_blocks);
  };
  const size_t bytes = context.largest_need([&](int64_t samples) { return tiling(samples).partials_bytes(); });
  return as_operator(bytes,
                     [step, tiling, queue = context.queue](const Pass& pass, const Addresses& at, void* scratch) {
                       take_group_means(queue, tiling(pass.samples), at.of<void>(step.x), static_cast<Sums*>(scratch),
                                        at.of<void>(step.y));
                     });
}

std::unique_ptr<Operator> operator_for(const GlobalAvgPoolBackward& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    const Tiling tiling =
        make_tiling(context.queue, context.options.precision, step.input, pass.samples, 1, mapping_blocks);
    spread_group_means(context.queue, tiling, at.of<void>(step.dy), at.of<void>(step.dx));
  });
}

}  // namespace hpctrain::models::cuda
