#include "models/cuda/kernels/pointwise.hpp"

#include "models/cuda/kernels/moments.hpp"
#include "models/cuda/operators.hpp"
#include "models/formulas/pointwise.hpp"

namespace hpctrain::cuda {
namespace {

Tiling pointwise_tiling(const Pointwise& formula, const OperatorContext& context, int64_t samples, int blocks_each) {
  const int64_t group = samples_in_group(formula, context.options.micro_batch, samples);
  return make_tiling(context.queue, context.options.precision, formula.shape, samples, group, blocks_each);
}

PointwiseOperands operands_of(const Pointwise& formula, const Addresses& at) {
  const bool normalises = takes_statistics(formula) || formula.affine == Affine::running_norm;
  return {.activation = formula.activation,
          .factor = factor_of(formula),
          .eps = formula.eps,
          .x = at.of<void>(formula.x),
          .residual = at.of<void>(formula.residual),
          .weight = normalises ? at.of<float>(formula.weight) : nullptr,
          .bias = formula.affine != Affine::none ? at.of<float>(formula.bias) : nullptr,
          .running = formula.affine == Affine::running_norm ? at.of<float>(formula.running) : nullptr,
          .statistics = takes_statistics(formula) ? at.of<float>(formula.statistics) : nullptr};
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
      return summing.partials_bytes() + (channels_in_span(step_.formula) > 1 ? moments_bytes : 0);
    });
  }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const Pointwise& formula = step_.formula;
    if (takes_statistics(formula)) take_statistics(tiling(pass.samples, summing_blocks), at, workspace);
    apply_pointwise(context_.queue, tiling(pass.samples, mapping_blocks), operands_of(formula, at),
                    at.of<void>(step_.y));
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
    if (const int64_t span = channels_in_span(formula); span > 1) {
      auto* moments = reinterpret_cast<Sums*>(workspace + summing.partials_bytes());
      take_span_statistics(context_.queue, summing, span, x, partials, moments, formula.eps, statistics);
    } else {
      take_batch_statistics(context_.queue, summing, x, partials,
                            {formula.shape.positions(), formula.eps, statistics, at.of<float>(step_.running_sums),
                             at.of<float>(step_.running_counts)});
    }
  }

  PointwiseForward step_;
  OperatorContext context_;
};

/// The workspace holds the partial sums, and then the corrections of dx.
class PointwiseBackwardOperator final : public Operator {
 public:
  PointwiseBackwardOperator(const PointwiseBackward& step, OperatorContext context)
      : step_(without_unread_inputs(step)), context_(std::move(context)) {}

  size_t workspace_bytes() const override {
    if (!takes_sums(step_)) return 0;
    return context_.largest_need([&](int64_t samples) {
      const Tiling summing = tiling(samples, summing_blocks);
      return summing.partials_bytes() + sizeof(float) * summing.groups * 2 * summing.channels;
    });
  }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const Queue& queue = context_.queue;
    const PointwiseOperands operands = operands_of(step_.formula, at);
    const void* dy = at.of<void>(step_.dy);
    void* dx = at.of<void>(step_.dx);
    void* dresidual = at.of<void>(step_.dresidual);
    if (!takes_sums(step_)) {
      undo_activation(queue, tiling(pass.samples, mapping_blocks), operands, dy, dx, dresidual, nullptr);
      return;
    }

    const bool corrects = corrects_dx(step_);
    const Tiling summing = tiling(pass.samples, summing_blocks);
    auto* partials = reinterpret_cast<Sums*>(workspace);
    auto* corrections = corrects ? reinterpret_cast<float*>(workspace + summing.partials_bytes()) : nullptr;
    undo_activation(queue, summing, operands, dy, corrects ? nullptr : dx, dresidual, partials);
    gather_affine_gradients(queue, summing, channels_in_span(step_.formula), operands, partials,
                            {at.of<float>(step_.dweight), at.of<float>(step_.dbias), corrections});
    if (!corrects) return;

    const Tiling mapping = tiling(pass.samples, mapping_blocks);
    if (dresidual != nullptr && operands.activation == Activation::relu) {
      // ReLU only picks from dy, so dresidual holds dz exactly, and reading that saves reading the residual again.
      PointwiseBackward of_dz = step_;
      of_dz.formula.activation = Activation::none;
      undo_norm(queue, mapping, operands_of(without_unread_inputs(of_dz).formula, at), dresidual, corrections, dx);
    } else {
      undo_norm(queue, mapping, operands, dy, corrections, dx);
    }
  }

 private:
  Tiling tiling(int64_t samples, int blocks_each) const {
    return pointwise_tiling(step_.formula, context_, samples, blocks_each);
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

}  // namespace hpctrain::cuda
