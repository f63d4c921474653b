#include "models/backends/cuda/kernels/pointwise.hpp"

#include "models/backends/cuda/kernels/max_pool.hpp"
#include "models/backends/cuda/kernels/moments.hpp"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/backends/formulas/pointwise.hpp"
#include "models/backends/formulas/precision.hpp"
#include "models/ops/pointwise.hpp"

namespace hpctrain::models::cuda {
namespace {

Tiling pointwise_tiling(const Pointwise& formula, const OperatorContext& context, int64_t samples, int blocks_each) {
  const int64_t group = samples_in_group(formula, context.options.micro_batch, samples);
  return make_tiling(context.queue, context.options.precision, formula.shape, samples, group, blocks_each);
}

PointwiseOperands operands_of(const Pointwise& formula, const Addresses& at) {
  const bool normalises = takes_statistics(formula) || formula.affine == Affine::running_norm;
  return {.activation = formula.activation,
          .piecewise = Piecewise(formula),
          .eps = formula.eps,
          .x = at.of<void>(formula.x),
          .residual = at.of<void>(formula.residual),
          .weight = normalises ? at.of<float>(formula.weight) : nullptr,
          .bias = formula.affine != Affine::none ? at.of<float>(formula.bias) : nullptr,
          .running = formula.affine == Affine::running_norm ? at.of<float>(formula.running) : nullptr,
          .statistics = takes_statistics(formula) ? at.of<float>(formula.statistics) : nullptr,
          .input_bias = at.of<float>(formula.input_bias)};
}

PointwiseOperands operands_of(const PointwiseBackward& step, const Addresses& at) {
  PointwiseOperands operands = operands_of(after_pool(step.formula), at);
  operands.dy = at.of<void>(step.dy);
  operands.more_dy = at.of<void>(step.more_dy);
  return operands;
}

/// The workspace holds the partial sums, and then each channel's moments if channels share their statistics.
class PointwiseForwardOperator final : public Operator {
 public:
  PointwiseForwardOperator(const PointwiseForward& step, OperatorContext context)
      : step_(step), context_(std::move(context)) {}

  size_t workspace_bytes() const override {
    if (!takes_statistics(step_.formula)) return 0;
    return context_.largest_need([&](int64_t samples) {
      const Tiling summing = tiling(samples, summing_blocks);
      const size_t moments_bytes = sizeof(Sums) * summing.groups * summing.channels;
      return summing.partials_bytes() + (channels_in_norm_group(step_.formula) > 1 ? moments_bytes : 0);
    });
  }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const Pointwise& formula = step_.formula;
    if (takes_statistics(formula)) take_statistics(tiling(pass.samples, summing_blocks), at, workspace);
    if (formula.pool) {
      max_pool(context_.queue, context_.options.precision, *formula.pool, pass.samples, at.of<void>(formula.x),
               at.of<float>(formula.weight), at.of<void>(formula.picked), at.of<PoolChoice>(formula.choices));
    }
    const Pointwise rest = after_pool(formula);
    apply_pointwise(context_.queue, pointwise_tiling(rest, context_, pass.samples, mapping_blocks),
                    operands_of(rest, at), at.of<void>(step_.y));
  }

 private:
  Tiling tiling(int64_t samples, int blocks_each) const {
    return pointwise_tiling(step_.formula, context_, samples, blocks_each);
  }

  void take_statistics(const Tiling& summing, const Addresses& at, std::byte* workspace) const {
    const Pointwise& formula = step_.formula;
    const void* x = at.of<void>(formula.x);
    auto* statistics = at.of<float>(formula.statistics);
    auto* partials = reinterpret_cast<Sums*>(workspace);
    if (const int64_t group_channels = channels_in_norm_group(formula); group_channels > 1) {
      auto* moments = reinterpret_cast<Sums*>(workspace + summing.partials_bytes());
      take_group_norm_statistics(context_.queue, summing, group_channels, x, partials, moments, formula.eps,
                                 statistics);
    } else {
      take_batch_statistics(context_.queue, summing, x, partials,
                            {formula.shape.positions(), formula.eps, statistics, at.of<float>(step_.running_sums),
                             at.of<float>(step_.running_counts), at.of<float>(formula.input_bias)});
    }
  }

  PointwiseForward step_;
  OperatorContext context_;
};

/// The workspace holds the gradient that goes back through a pool, the partial sums, and the coefficients of `norm_dx`.
class PointwiseBackwardOperator final : public Operator {
 public:
  PointwiseBackwardOperator(const PointwiseBackward& step, OperatorContext context)
      : step_(without_unread_inputs(step)), context_(std::move(context)) {}

  size_t workspace_bytes() const override {
    return context_.largest_need([&](int64_t samples) {
      const Tiling summing = tiling(samples, summing_blocks);
      const size_t sums_bytes = summing.partials_bytes() + sizeof(float) * summing.groups * 2 * summing.channels;
      return pooled_bytes(samples) + (takes_sums(step_) ? sums_bytes : 0);
    });
  }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const Queue& queue = context_.queue;
    const Pointwise& formula = step_.formula;
    const PointwiseOperands operands = operands_of(step_, at);
    const bool needs_second_pass = corrects_dx(step_);
    const Tiling first = tiling(pass.samples, takes_sums(step_) ? summing_blocks : mapping_blocks);
    void* pooled = pools() ? workspace : nullptr;
    workspace += pooled_bytes(pass.samples);
    auto* partials = takes_sums(step_) ? reinterpret_cast<Sums*>(workspace) : nullptr;
    auto* dx_coefficients = needs_second_pass ? reinterpret_cast<float*>(workspace + first.partials_bytes()) : nullptr;
    void* dx = at.of<void>(step_.dx);
    void* dresidual = at.of<void>(step_.dresidual);

    if (needs_second_pass) {
      activation_backward(queue, first, operands, nullptr, pools() ? pooled : dresidual, partials);
    } else {
      activation_backward(queue, first, operands, pools() ? pooled : dx, dresidual, partials);
    }
    if (takes_sums(step_)) {
      const double rows_each = static_cast<double>(pass.samples * formula.shape.positions()) / first.rows;
      gather_affine_gradients(queue, first, channels_in_norm_group(formula), operands, partials,
                              {at.of<float>(step_.dweight), at.of<float>(step_.dbias), dx_coefficients, rows_each});
    }
    if (pools()) {
      const NormBackward norm_terms{at.of<void>(formula.x), operands.weight, operands.statistics, dx_coefficients,
                                    samples_in_group(formula, context_.options.micro_batch, pass.samples)};
      max_pool_backward(queue, first.precision, *formula.pool, pass.samples, pooled, at.of<PoolChoice>(formula.choices),
                        needs_second_pass ? norm_terms : NormBackward{}, dx);
    } else if (needs_second_pass) {
      norm_backward(queue, tiling(pass.samples, mapping_blocks), operands_of(second_pass_of(step_), at),
                    dx_coefficients, dx);
    }
  }

 private:
  Tiling tiling(int64_t samples, int blocks_each) const {
    return pointwise_tiling(after_pool(step_.formula), context_, samples, blocks_each);
  }

  bool pools() const { return step_.formula.pool && step_.dx; }
  size_t pooled_bytes(int64_t samples) const {
    const int64_t elements = pools() ? samples * step_.formula.pool->output.elements() : 0;
    return round_up(elements * activation_bytes(context_.options.precision), memory_alignment);
  }

  PointwiseBackward step_;
  OperatorContext context_;
};

}  // namespace

std::unique_ptr<Operator> operator_for(const PointwiseForward& step, const OperatorContext& context) {
  return std::make_unique<PointwiseForwardOperator>(step, context);
}

std::unique_ptr<Operator> operator_for(const PointwiseBackward& step, const OperatorContext& context) {
  return std::make_unique<PointwiseBackwardOperator>(step, context);
}

}  // namespace hpctrain::models::cuda
