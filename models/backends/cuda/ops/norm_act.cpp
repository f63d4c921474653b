#include "models/backends/cuda/ops/norm_act.hpp"

#include "models/backends/common/precision.hpp"
#include "models/backends/common/shared_norm.hpp"
#include "models/backends/cuda/kernels/max_pool.hpp"
#include "models/backends/cuda/kernels/moments.hpp"

namespace hpctrain::models::cuda {
namespace {

NormActOperands backward_operands(const NormActBackward& step, const Addresses& at) {
  NormActOperands operands = operands_of(after_pool(step.spec), at);
  operands.dy = at.of<void>(step.dy);
  operands.more_dy = at.of<void>(step.more_dy);
  return operands;
}

/// The workspace holds the partial sums, and then each channel's moments if channels share their statistics.
class NormActForwardOperator final : public Operator {
 public:
  NormActForwardOperator(const NormActForward& step, OperatorContext context)
      : step_(step), context_(std::move(context)) {}

  size_t workspace_bytes() const override {
    if (!computes_statistics(step_)) return 0;
    return context_.largest_need([&](int64_t samples) {
      const Tiling summing = summing_tiling(samples);
      const size_t moments_bytes = sizeof(Sums) * summing.groups * summing.channels;
      return summing.partials_bytes() + (channels_in_norm_group(step_.spec) > 1 ? moments_bytes : 0);
    });
  }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    if (computes_statistics(step_)) take_statistics(summing_tiling(pass.samples), at, workspace);
    apply(pass, at);
  }

  void start_shared(const Pass& pass, const Addresses& at, std::byte* workspace, const SharedSums& sums) override {
    write_own_moments(context_.queue, summing_tiling(pass.samples), at.of<void>(step_.spec.x),
                      reinterpret_cast<Sums*>(workspace), {step_, pass.samples, at, sums});
  }

  void finish_shared(const Pass& pass, const Addresses& at, std::byte* /*workspace*/, const SharedSums& sums) override {
    merge_shared_moments(context_.queue, {step_, pass.samples, at, sums});
    apply(pass, at);
  }

 private:
  void apply(const Pass& pass, const Addresses& at) const {
    const NormAct& spec = step_.spec;
    if (!step_.y) return;
    if (spec.pool) {
      max_pool(context_.queue, context_.options.precision, *spec.pool, pass.samples, at.of<void>(spec.x),
               at.of<float>(spec.weight), at.of<void>(spec.picked), at.of<PoolChoice>(spec.choices));
    }
    const NormAct rest = after_pool(spec);
    const Tiling mapping = norm_act_tiling(rest, context_, pass.samples, mapping_blocks);
    apply_norm_act(context_.queue, computes_statistics(step_) && !spec.pool ? mapping : mapping.reversed(),
                   operands_of(rest, at), at.of<void>(step_.y));
  }

  Tiling summing_tiling(int64_t samples) const {
    return norm_act_tiling(step_.spec, context_, samples, summing_blocks).reversed();
  }

  void take_statistics(const Tiling& summing, const Addresses& at, std::byte* workspace) const {
    const NormAct& spec = step_.spec;
    const void* x = at.of<void>(spec.x);
    auto* statistics = at.of<float>(spec.statistics);
    auto* partials = reinterpret_cast<Sums*>(workspace);
    if (const int64_t group_channels = channels_in_norm_group(spec); group_channels > 1) {
      auto* moments = reinterpret_cast<Sums*>(workspace + summing.partials_bytes());
      take_group_norm_statistics(context_.queue, summing, group_channels, x, partials, moments, spec.eps, statistics);
    } else {
      take_batch_statistics(context_.queue, summing, x, partials,
                            {spec.shape.positions(), spec.eps, statistics, at.of<float>(step_.running_sums),
                             at.of<float>(step_.running_counts), at.of<float>(spec.input_bias)});
    }
  }

  NormActForward step_;
  OperatorContext context_;
};

/// The workspace holds the gradient that goes back through a pool, the partial sums, and the coefficients of `norm_dx`.
class NormActBackwardOperator final : public Operator {
 public:
  NormActBackwardOperator(const NormActBackward& step, OperatorContext context)
      : step_(without_unread_inputs(step)), context_(std::move(context)) {}

  size_t workspace_bytes() const override {
    return context_.largest_need([&](int64_t samples) {
      const Tiling summing = tiling(samples, summing_blocks);
      const size_t sums_bytes = summing.partials_bytes() + sizeof(float) * summing.groups * 2 * summing.channels;
      return pooled_bytes(samples) + (takes_sums(step_) ? sums_bytes : 0);
    });
  }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    float* dx_coefficients = nullptr;
    if (corrects_dx(step_)) {
      const size_t before = pooled_bytes(pass.samples) + tiling(pass.samples, summing_blocks).partials_bytes();
      dx_coefficients = reinterpret_cast<float*>(workspace + before);
    }
    run_first_pass(pass, at, workspace, dx_coefficients, 0);
    run_second_pass(pass, at, workspace, dx_coefficients);
  }

  void start_shared(const Pass& pass, const Addresses& at, std::byte* workspace, const SharedSums& sums) override {
    run_first_pass(pass, at, workspace, shared_dx_coefficients(sums, step_.spec.shape.channels),
                   sums.share.samples - pass.samples);
  }

  void finish_shared(const Pass& pass, const Addresses& at, std::byte* workspace, const SharedSums& sums) override {
    run_second_pass(pass, at, workspace, shared_dx_coefficients(sums, step_.spec.shape.channels));
  }

 private:
  /// Other ranks have `samples_elsewhere` of the micro-batch.
  void run_first_pass(const Pass& pass, const Addresses& at, std::byte* workspace, float* dx_coefficients,
                      int64_t samples_elsewhere) const {
    const Queue& queue = context_.queue;
    const NormAct& spec = step_.spec;
    const NormActOperands operands = backward_operands(step_, at);
    const Tiling first = tiling(pass.samples, takes_sums(step_) ? summing_blocks : mapping_blocks).reversed();
    auto* partials = takes_sums(step_) ? reinterpret_cast<Sums*>(workspace + pooled_bytes(pass.samples)) : nullptr;
    void* dresidual = at.of<void>(step_.dresidual);

    if (corrects_dx(step_)) {
      activation_backward(queue, first, operands, nullptr, pools() ? workspace : dresidual, partials);
    } else {
      activation_backward(queue, first, operands, pools() ? workspace : at.of<void>(step_.dx), dresidual, partials);
    }
    if (!takes_sums(step_)) return;
    const auto rows = static_cast<double>((pass.samples + samples_elsewhere) * spec.shape.positions());
    gather_affine_gradients(
        queue, first, channels_in_norm_group(spec), operands, partials,
        {at.of<float>(step_.dweight), at.of<float>(step_.dbias), dx_coefficients, rows / first.rows});
  }

  void run_second_pass(const Pass& pass, const Addresses& at, const std::byte* pooled,
                       const float* dx_coefficients) const {
    const NormAct& spec = step_.spec;
    void* dx = at.of<void>(step_.dx);
    if (pools()) {
      const NormActOperands operands = backward_operands(step_, at);
      const NormBackward norm_terms{at.of<void>(spec.x), operands.weight, operands.statistics, dx_coefficients,
                                    samples_in_group(spec, context_.options.micro_batch, pass.samples)};
      max_pool_backward(context_.queue, context_.options.precision, *spec.pool, pass.samples, pooled,
                        at.of<PoolChoice>(spec.choices), corrects_dx(step_) ? norm_terms : NormBackward{}, dx);
    } else if (corrects_dx(step_)) {
      norm_backward(context_.queue, tiling(pass.samples, mapping_blocks), backward_operands(second_pass_of(step_), at),
                    dx_coefficients, dx);
    }
  }

  Tiling tiling(int64_t samples, int blocks_each) const {
    return norm_act_tiling(after_pool(step_.spec), context_, samples, blocks_each);
  }

  bool pools() const { return step_.spec.pool && step_.dx; }
  size_t pooled_bytes(int64_t samples) const {
    const int64_t elements = pools() ? samples * step_.spec.pool->output.elements() : 0;
    return round_up(elements * activation_bytes(context_.options.precision), memory_alignment);
  }

  NormActBackward step_;
  OperatorContext context_;
};

}  // namespace

std::unique_ptr<Operator> operator_for(const NormActForward& step, const OperatorContext& context) {
  return std::make_unique<NormActForwardOperator>(step, context);
}

std::unique_ptr<Operator> operator_for(const NormActBackward& step, const OperatorContext& context) {
  return std::make_unique<NormActBackwardOperator>(step, context);
}

}  // namespace hpctrain::models::cuda
