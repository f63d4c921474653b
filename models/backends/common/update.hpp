#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "core/host_device.hpp"
#include "core/options.hpp"
#include "models/ops/optimizer.hpp"

namespace hpctrain::models {

/// See ClipAndCheckFinite. `squares` is the sum of the squared gradients.
HPCTRAIN_HOST_DEVICE void clip_and_check_finite(double squares, float clip_norm, const StepStatistics& step_statistics,
                                                ClipState& clip_state) {
  const double inverse_divisor = step_statistics.divisor > 0 ? 1 / step_statistics.divisor : 0;
  const double norm = std::sqrt(squares) * inverse_divisor;
  const double clip = clip_norm > 0 && clip_norm < norm + 1e-6 ? clip_norm / (norm + 1e-6) : 1;
  clip_state.gradient_norm = norm;
  clip_state.gradient_scale = static_cast<float>(clip * inverse_divisor);
  if (!std::isfinite(norm) || !std::isfinite(step_statistics.loss) || step_statistics.failed != 0)
    clip_state.halted = 1;
}

/// See ClipAndCheckFinite, under fp16. The gradient is then that of the mean loss times the scale.
HPCTRAIN_HOST_DEVICE void clip_and_rescale(double squares, const ClipAndCheckFinite& step,
                                           StepStatistics step_statistics, LossScale& loss_scale, UpdateRates& rates,
                                           ClipState& clip_state) {
  if (clip_state.halted != 0) return;
  // The scale has no part in the forward pass, so a smaller one cannot mend the loss.
  const bool is_sound = std::isfinite(step_statistics.loss) && step_statistics.failed == 0;
  clip_state.skipped = is_sound && !std::isfinite(squares) && loss_scale.scale > LossScale::least ? 1 : 0;
  if (clip_state.skipped != 0) {
    loss_scale.scale /= 2;
    loss_scale.clean_steps = 0;
  } else {
    if (step_statistics.divisor > 0) step_statistics.divisor = loss_scale.scale;
    clip_and_check_finite(squares, step.clip_norm, step_statistics, clip_state);
    if (clip_state.halted != 0) return;
    // The host, which runs ahead, cannot know how many steps were skipped.
    const double updates = loss_scale.updates += 1;
    rates.first_correction = static_cast<float>(1 - std::pow(step.beta1, updates));
    rates.second_correction = static_cast<float>(std::sqrt(1 - std::pow(step.beta2, updates)));
    if ((loss_scale.clean_steps += 1) == LossScale::growth_interval) {
      if (loss_scale.scale < LossScale::largest) loss_scale.scale *= 2;
      loss_scale.clean_steps = 0;
    }
  }
  clip_state.loss_scale = loss_scale.scale;
}

HPCTRAIN_HOST_DEVICE bool applies_update(const ClipState& clip_state) {
  return clip_state.halted == 0 && clip_state.skipped == 0;
}

/// Calls `function` with the rule as a compile-time constant.
template <typename Function>
decltype(auto) visit_update_rule(UpdateRule rule, Function&& function) {
  switch (rule) {
    case UpdateRule::plain_sgd: return function(std::integral_constant<UpdateRule, UpdateRule::plain_sgd>{});
    case UpdateRule::momentum_sgd: return function(std::integral_constant<UpdateRule, UpdateRule::momentum_sgd>{});
    case UpdateRule::adam: break;
  }
  return function(std::integral_constant<UpdateRule, UpdateRule::adam>{});
}

/// Whether weight decay is added to the step, and not to the gradient.
inline bool decouples_decay(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::adamw:
    case OptimizerKind::lamb: return true;
    case OptimizerKind::sgd:
    case OptimizerKind::adam: break;
  }
  return false;
}

/// OptimizerOptions as the coefficients that `update_direction` uses.
struct UpdateConstants {
  explicit UpdateConstants(const OptimizerOptions& options)
      : coupled_decay(decouples_decay(options.kind) ? 0 : options.weight_decay),
        decoupled_decay(decouples_decay(options.kind) ? options.weight_decay : 0),
        momentum(options.momentum),
        gradient_factor(options.nesterov ? 1 : 0),
        momentum_factor(options.nesterov ? options.momentum : 1),
        first_rate(1 - options.beta1),
        second_rate(1 - options.beta2),
        // eps is never zero, or the padding between tensors would hold 0 / 0.
        eps(std::fmax(options.eps, 1e-30)) {}

  float coupled_decay, decoupled_decay;
  float momentum, gradient_factor, momentum_factor;
  float first_rate, second_rate, eps;
};

/// The weight as weight decay sees it. `decays` is UpdateWeights::decays, and may be null.
HPCTRAIN_HOST_DEVICE float decaying(float weight, const uint8_t* decays, int64_t index) {
  return decays == nullptr || decays[index] != 0 ? weight : 0.0F;
}

/// Returns d in `weight -= lr * d`, and updates the moments that `rule` keeps. It needs `weight` only for the decay.
template <UpdateRule rule>
HPCTRAIN_HOST_DEVICE float update_direction(const UpdateConstants& constants, const UpdateRates& rates, float weight,
                                            float gradient, [[maybe_unused]] float& first,
                                            [[maybe_unused]] float& second) {
  gradient += constants.coupled_decay * weight;
  if constexpr (rule == UpdateRule::momentum_sgd) {
    first = constants.momentum * first + gradient;
    gradient = constants.gradient_factor * gradient + constants.momentum_factor * first;
  } else if constexpr (rule == UpdateRule::adam) {
    first += constants.first_rate * (gradient - first);
    second += constants.second_rate * (gradient * gradient - second);
    const float denominator = std::sqrt(second) / rates.second_correction + constants.eps;
    gradient = first / (rates.first_correction * denominator) + constants.decoupled_decay * weight;
  } else {
    static_assert(rule == UpdateRule::plain_sgd, "each rule needs its descent");
  }
  return gradient;
}

/// Returns LAMB's learning rate for a tensor: lr times the trust ratio, |weights| / |update directions|.
HPCTRAIN_HOST_DEVICE float lamb_rate(const UpdateRates& rates, double weight_squares, double direction_squares) {
  const double trust = weight_squares > 0 && direction_squares > 0 ? std::sqrt(weight_squares / direction_squares) : 1;
  return static_cast<float>(rates.lr * trust);
}

/// The weights are divided into equal chunks, whatever the tensors' sizes. A piece is the part of a tensor in a chunk.
/// Its slot, for a partial sum, is the chunk's number plus the tensor's: no two pieces have the same, and a tensor's
/// are consecutive.
struct TensorPieces {
  struct Piece {
    int64_t tensor, end, slot;
  };

  /// The piece that begins at weight `index`.
  HPCTRAIN_HOST_DEVICE Piece at(int64_t index) const {
    int64_t tensor = 0;
    for (int64_t beyond = tensors; beyond - tensor > 1;) {
      const int64_t middle = (tensor + beyond) / 2;
      if (starts[middle] <= index) {
        tensor = middle;
      } else {
        beyond = middle;
      }
    }
    const int64_t chunk_end = (index / chunk + 1) * chunk;
    return {tensor, chunk_end < starts[tensor + 1] ? chunk_end : starts[tensor + 1], index / chunk + tensor};
  }

  /// The tensor must not be empty.
  HPCTRAIN_HOST_DEVICE int64_t first_slot(int64_t tensor) const { return starts[tensor] / chunk + tensor; }
  HPCTRAIN_HOST_DEVICE int64_t last_slot(int64_t tensor) const { return (starts[tensor + 1] - 1) / chunk + tensor; }

  const int64_t* starts;  ///< UpdateWeights::tensor_starts
  int64_t tensors, chunk;
};

/// See AverageWeights. The average starts at zero, so a rate of 1 copies the weight exactly.
HPCTRAIN_HOST_DEVICE float update_average(float average, float weight, const UpdateRates& rates) {
  return average + rates.averaging * (weight - average);
}

/// See UpdateRunningStatistics.
HPCTRAIN_HOST_DEVICE float update_running_statistic(float running, float sum, float count, float momentum) {
  return count > 0 ? running + momentum * (sum / count - running) : running;
}

}  // namespace hpctrain::models
