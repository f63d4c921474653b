#pragma once

#include <cmath>
#include <type_traits>

#include "core/host_device.hpp"
#include "core/options.hpp"
#include "models/plan/control.hpp"

namespace hpctrain {

/// See JudgeGradients. `squares` is the sum of the squared gradients.
HPCTRAIN_HOST_DEVICE void judge_gradients(double squares, float clip_norm, const Tally& tally, Verdict& verdict) {
  const double inverse_divisor = tally.divisor > 0 ? 1 / tally.divisor : 0;
  const double norm = std::sqrt(squares) * inverse_divisor;
  const double clip = clip_norm > 0 && clip_norm < norm + 1e-6 ? clip_norm / (norm + 1e-6) : 1;
  verdict.gradient_norm = norm;
  verdict.gradient_scale = static_cast<float>(clip * inverse_divisor);
  if (!std::isfinite(norm) || !std::isfinite(tally.loss) || tally.failed != 0) verdict.halted = 1;
}

/// The optimizers, told apart by the state that they keep.
enum class UpdateRule { plain_sgd, momentum_sgd, adam };

inline UpdateRule update_rule(const OptimizerOptions& options) {
  if (options.kind != OptimizerKind::sgd) return UpdateRule::adam;
  return options.momentum == 0 ? UpdateRule::plain_sgd : UpdateRule::momentum_sgd;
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

/// OptimizerOptions as the numbers that `update_weight` multiplies by.
struct UpdateConstants {
  explicit UpdateConstants(const OptimizerOptions& options)
      : coupled_decay(options.kind == OptimizerKind::adamw ? 0 : options.weight_decay),
        decoupled_decay(options.kind == OptimizerKind::adamw ? options.weight_decay : 0),
        momentum(options.momentum),
        gradient_share(options.nesterov ? 1 : 0),
        momentum_share(options.nesterov ? options.momentum : 1),
        first_rate(1 - options.beta1),
        second_rate(1 - options.beta2),
        eps(options.eps) {}

  float coupled_decay, decoupled_decay;
  float momentum, gradient_share, momentum_share;
  float first_rate, second_rate, eps;
};

/// The new weight. It changes the moments that `rule` keeps, and leaves the others alone.
template <UpdateRule rule>
HPCTRAIN_HOST_DEVICE float update_weight(const UpdateConstants& constants, const Rates& rates, float weight,
                                         float gradient, [[maybe_unused]] float& first,
                                         [[maybe_unused]] float& second) {
  gradient += constants.coupled_decay * weight;
  if constexpr (rule == UpdateRule::momentum_sgd) {
    first = constants.momentum * first + gradient;
    gradient = constants.gradient_share * gradient + constants.momentum_share * first;
  } else if constexpr (rule == UpdateRule::adam) {
    first += constants.first_rate * (gradient - first);
    second += constants.second_rate * (gradient * gradient - second);
    const float denominator = std::sqrt(second) / rates.second_correction + constants.eps;
    gradient = first / (rates.first_correction * denominator) + constants.decoupled_decay * weight;
  }
  return weight - rates.lr * gradient;
}

/// See UpdateRunningStatistics.
HPCTRAIN_HOST_DEVICE float update_running_statistic(float running, float sum, float count, float momentum) {
  return count > 0 ? running + momentum * (sum / count - running) : running;
}

}  // namespace hpctrain
