#include "models/cuda/kernels/pointwise.hpp"

#include "models/cuda/kernels/moments.hpp"
#include "models/cuda/operators.hpp"

namespace hpctrain::cuda {
namespace {

Tiling pointwise_tiling(const Pointwise& formula, const OperatorContext& context, int64_t samples, int blocks_each) {
  const int64_t group = formula.affine == Affine::batch_norm ? context.options.micro_batch : samples;
  return make_tiling(context.queue, context.options.precision, formula.shape, samples, group, blocks_each);
}

PointwiseOperands operands_of(const Pointwise& formula, const Addresses& at) {
  const bool normalises = formula.affine == Affine::batch_norm || formula.affine == Affine::running_norm;
  return {.activation = formula.activation,
          .eps = formula.eps,
          .x = at.of<void>(formula.x),
          .residual = at.of<void>(formula.residual),
          .weight = normalises ? at.of<float>(formula.weight) : nullptr,
          .bias = formula.affine != Affine::none ? at.of<float>(formula.bias) : nullptr,
          .running = formula.affine == Affine::running_norm ? at.of<float>(formula.running) : nullptr,
          .statistics = formula.affine == Affine::batch_norm ? at.of<float>(formula.statistics) : nullptr};
}

/// The formula for a gradient that has no activation to pass through. What it leaves out may no longer be in memory.
Pointwise without_activation(Pointwise formula) {
  formula.activation = Activation::none;
  formula.residual = formula.bias = {};
  if (formula.affine != Affine::batch_norm) formula.x = {};
  return formula;
}

class PointwiseForwardOperator final : public Operator {
 public:
  PointwiseForwardOperator(const PointwiseForward& step, OperatorContext context)
      : step_(step), context_(std::move(context)) {}

  size_t workspace_bytes() const override {
    if (step_.formula.affine != Affine::batch_norm) return 0;
    return context_.largest_need([&](int64_t samples) { return tiling(samples, summing_blocks).partials_bytes(); });
  }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    const Pointwise& formula = step_.formula;
    if (formula.affine == Affine::batch_norm) {
      take_batch_statistics(context_.queue, tiling(pass.samples, summing_blocks), at.of<void>(formula.x),
                            reinterpret_cast<Sums*>(workspace),
                            {formula.shape.positions(), formula.eps, at.of<float>(formula.statistics),
                             at.of<float>(step_.running_sums), at.of<float>(step_.running_counts)});
    }
    apply_pointwise(context_.queue, tiling(pass.samples, mapping_blocks), operands_of(formula, at),
                    at.of<void>(step_.y));
  }

 private:
  Tiling tiling(int64_t samples, int blocks_each) const {
    return pointwise_tiling(step_.formula, context_, samples, blocks_each);
  }

  PointwiseForward step_;
  OperatorContext context_;
};

/// The workspace holds the partial sums, and then batch norm's corrections.
class PointwiseBackwardOperator final : public Operator {
 public:
  PointwiseBackwardOperator(const PointwiseBackward& step, OperatorContext context)
      : step_(step), context_(std::move(context)) {
    if (step.formula.activation == Activation::none) step_.formula = without_activation(step.formula);
  }

  size_t workspace_bytes() const override {
    if (step_.formula.affine == Affine::none) return 0;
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
    if (step_.formula.affine == Affine::none) {
      undo_activation(queue, tiling(pass.samples, mapping_blocks), operands, dy, dx, dresidual, nullptr);
      return;
    }

    const bool corrects = step_.formula.affine == Affine::batch_norm && dx != nullptr;
    const Tiling summing = tiling(pass.samples, summing_blocks);
    auto* partials = reinterpret_cast<Sums*>(workspace);
    auto* corrections = corrects ? reinterpret_cast<float*>(workspace + summing.partials_bytes()) : nullptr;
    undo_activation(queue, summing, operands, dy, corrects ? nullptr : dx, dresidual, partials);
    gather_affine_gradients(queue, summing, partials, operands.statistics,
                            {at.of<float>(step_.dweight), at.of<float>(step_.dbias), corrections});
    if (!corrects) return;

    const Tiling mapping = tiling(pass.samples, mapping_blocks);
    if (dresidual != nullptr && operands.activation == Activation::relu) {
      // ReLU only picks from dy, so dresidual holds dz exactly, and reading that saves reading the residual again.
      undo_batch_norm(queue, mapping, operands_of(without_activation(step_.formula), at), dresidual, corrections, dx);
    } else {
      undo_batch_norm(queue, mapping, operands, dy, corrections, dx);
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
