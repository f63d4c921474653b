#pragma once

#include "models/ir/operand.hpp"
#include "models/ir/records.hpp"

// The steps that follow the all-reduce. They work on all the tensors as one flat array, so no op stands for them.

namespace hpctrain::models {

/// The optimizers, told apart by the state that they keep. AdamW and LAMB keep Adam's.
enum class UpdateRule { plain_sgd, momentum_sgd, adam };

inline UpdateRule update_rule(const OptimizerOptions& options) {
  switch (options.kind) {
    case OptimizerKind::sgd: return options.momentum == 0 ? UpdateRule::plain_sgd : UpdateRule::momentum_sgd;
    case OptimizerKind::adam:
    case OptimizerKind::adamw:
    case OptimizerKind::lamb: break;
  }
  return UpdateRule::adam;
}

/// Writes the ClipState. With n = |gradients| / divisor, the scale is min(1, clip_norm / (n + 1e-6)) / divisor; both
/// are zero where the divisor is. It halts if n or StepStatistics::loss is not finite, or StepStatistics::failed is not
/// zero. With a `loss_scale`, a gradient that is not finite halves that and skips the step, for as long as it can.
struct ClipAndCheckFinite {
  int64_t count = 0;
  float clip_norm = 0;  ///< 0 for no clipping
  Buffer gradients, step_statistics, clip_state;
  Buffer loss_scale, rates;  ///< only under fp16, where it works out Adam's corrections from these betas
  double beta1 = 0, beta2 = 0;

  Operands operands(const PassSize& /*pass*/) const {
    return {reads("gradients", gradients, count, Element::float32),
            reads("loss and its counts", step_statistics, 1, Element::step_statistics),
            updates("norm and scale", clip_state, 1, Element::clip_state),
            updates("loss scale", loss_scale, sizeof(LossScale), Element::byte),
            updates("rates", rates, sizeof(UpdateRates), Element::byte)};
  }
  Cost cost(const PassSize& /*pass*/) const { return {2.0 * count, 4.0 * count}; }
};

/// One optimizer step as PyTorch takes it, on gradients times ClipState::gradient_scale, unless halted or skipped.
/// Either way it leaves the gradients zero. All of these are float[count], and the moments start at zero.
struct UpdateWeights {
  OptimizerOptions options;
  int64_t count = 0;
  Buffer weights, gradients;
  Buffer first_moments;    ///< unless plain SGD
  Buffer second_moments;   ///< unless SGD
  Buffer rounded_weights;  ///< under bf16 and fp16: the new weights
  Buffer rates, clip_state;
  /// Of LAMB, which scales each tensor's step: int64_t[tensors + 1], ascending from 0 to `count`. All are multiples of
  /// 128, as the gaps between tensors hold zeros.
  int64_t tensors = 0;
  Buffer tensor_starts;
  Buffer decays;  ///< optional: uint8_t[count], 0 where weight decay does not apply and else 1

  Operands operands(const PassSize& /*pass*/) const {
    return {updates("weights", weights, count),
            updates("gradients", gradients, count),
            updates("first moments", first_moments, count),
            updates("second moments", second_moments, count),
            writes("rounded weights", rounded_weights, count),
            reads("rates", rates, sizeof(UpdateRates), Element::byte),
            reads("norm and scale", clip_state, 1, Element::clip_state),
            reads("tensors' starts", tensor_starts, (tensors + 1) * sizeof(int64_t), Element::byte),
            reads("weights that decay", decays, count, Element::byte)};
  }
  Cost cost(const PassSize& pass) const {
    const int moments = present(first_moments, second_moments);
    const double bytes = 8.0 * (2 + moments) + present(rounded_weights) * size_of(Element::activation, pass.precision);
    return {(5.0 + 4 * moments) * count, bytes * count};
  }
};

/// average += UpdateRates::averaging * (weights - average), unless halted. Both are float[count].
struct AverageWeights {
  int64_t count = 0;
  Buffer weights, average;
  Buffer rounded_average;  ///< under bf16 and fp16: the new average
  Buffer rates, clip_state;

  Operands operands(const PassSize& /*pass*/) const {
    return {reads("weights", weights, count, Element::float32), updates("average", average, count),
            writes("rounded average", rounded_average, count),
            reads("rates", rates, sizeof(UpdateRates), Element::byte),
            reads("norm and scale", clip_state, 1, Element::clip_state)};
  }
  Cost cost(const PassSize& /*pass*/) const { return {3.0 * count, (12.0 + 2 * present(rounded_average)) * count}; }
};

/// running += momenta * (sums / counts - running) where the count is not zero, unless halted or skipped. Either way it
/// leaves the sums and counts zero. All of these are float[count].
struct UpdateRunningStatistics {
  int64_t count = 0;
  Buffer running, sums, counts, momenta;
  Buffer clip_state;

  Operands operands(const PassSize& /*pass*/) const {
    return {updates("running statistics", running, count), updates("running statistics' sums", sums, count),
            updates("running statistics' counts", counts, count), reads("momenta", momenta, count, Element::float32),
            reads("norm and scale", clip_state, 1, Element::clip_state)};
  }
  Cost cost(const PassSize& /*pass*/) const { return {4.0 * count, 28.0 * count}; }
};

}  // namespace hpctrain::models
