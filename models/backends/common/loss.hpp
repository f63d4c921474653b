#pragma once

#include <cmath>
#include <cstdint>

#include "core/host_device.hpp"
#include "core/options.hpp"
#include "core/small_floats.hpp"
#include "models/ir/records.hpp"
#include "models/ops/scalar_math.hpp"

// What one element or position adds to each loss. Nothing here branches on the data, so loops over it vectorise.

namespace hpctrain::models {

/// A share of the StepStatistics's sums of the same names.
struct LossSums {
  double loss, divisor, score, scored;
};

/// `total` is a StepStatistics or LossSums.
template <typename Total>
HPCTRAIN_HOST_DEVICE void add_loss_sums(Total& total, const LossSums& share) {
  total.loss += share.loss;
  total.divisor += share.divisor;
  total.score += share.score;
  total.scored += share.scored;
}

/// ln((1 + s) / (1 - s)) for |s| <= 1/3.
HPCTRAIN_HOST_DEVICE float twice_atanh(float s) {
  const float q = s * s;
  const float tail = 2.0F / 9 + q * (2.0F / 11 + q * (2.0F / 13 + q * (2.0F / 15)));
  return s * (2 + q * (2.0F / 3 + q * (2.0F / 5 + q * (2.0F / 7 + q * tail))));
}

/// ln x for a finite x >= 1. Unlike std::log it vectorises. NaN passes through.
HPCTRAIN_HOST_DEVICE float log_of_large(float x) {
  const auto exponent = static_cast<float>(static_cast<int32_t>(bits_of(x) >> 23) - 127);
  const float fraction = float_from_bits((bits_of(x) & 0x007fffffU) | 0x3f800000U);
  return x >= 1 ? exponent * 0.693147181F + twice_atanh((fraction - 1) / (fraction + 1)) : x;
}

struct ElementLoss {
  double loss;  ///< the square of a finite float need not be one
  float score, gradient;
};

struct BinaryCrossEntropy {
  HPCTRAIN_HOST_DEVICE static ElementLoss of(float output, float target) {
    // Both terms are measured from the side that the logit is on, so that neither cancels the other.
    const bool positive = output > 0;
    const float miss = positive ? 1 - target : -target;
    const float odds = exp_of_negative(-std::fabs(output));
    const float doubt = odds / (1 + odds);
    return {output * miss + twice_atanh(odds / (2 + odds)), positive == (target > 0.5F) ? 1.0F : 0.0F,
            miss + (positive ? -doubt : doubt)};
  }
};

struct SquaredError {
  HPCTRAIN_HOST_DEVICE static ElementLoss of(float output, float target) {
    const float error = output - target;
    return {static_cast<double>(error) * error, std::fabs(error), 2 * error};
  }
};

struct AbsoluteError {
  HPCTRAIN_HOST_DEVICE static ElementLoss of(float output, float target) {
    const float error = output - target, distance = std::fabs(error);
    return {distance, distance, distance > 0 ? std::copysign(1.0F, error) : error};
  }
};

struct HuberError {
  HPCTRAIN_HOST_DEVICE static ElementLoss of(float output, float target) {
    const float error = output - target, distance = std::fabs(error);
    const float slope = distance > 1 ? std::copysign(1.0F, error) : error;
    return {slope * (error - 0.5F * slope), distance, slope};
  }
};

/// A target of NaN stands for none, as in the padding of a patch.
HPCTRAIN_HOST_DEVICE bool has_target(float target) { return !std::isnan(target); }

template <typename Formula>
HPCTRAIN_HOST_DEVICE ElementLoss element_loss(float output, float target) {
  const ElementLoss element = Formula::of(output, target);
  const bool counts = has_target(target);
  return {counts ? element.loss : 0, counts ? element.score : 0, counts ? element.gradient : 0};
}

/// Calls `function` with the formula of a loss on values. Both back ends find theirs here and nowhere else.
template <typename Function>
HPCTRAIN_HOST_DEVICE void visit_value_loss(LossKind kind, const Function& function) {
  switch (kind) {
    case LossKind::bce: return function(BinaryCrossEntropy{});
    case LossKind::mse: return function(SquaredError{});
    case LossKind::l1: return function(AbsoluteError{});
    case LossKind::huber: return function(HuberError{});
    case LossKind::cross_entropy:
    case LossKind::dice: return;  // They are on labels.
  }
}

/// Cross entropy at one position. `shifted` stands for a logit less the position's largest.
class CrossEntropy {
 public:
  CrossEntropy(const LossOptions& options, int64_t classes)
      : label_share_(1 - options.label_smoothing), floor_(options.label_smoothing / classes) {
    double all_weights = options.class_weights.empty() ? classes : 0;
    for (const double weight : options.class_weights) all_weights += weight;
    smoothed_weight_ = static_cast<float>(options.label_smoothing / classes * all_weights);
  }

  HPCTRAIN_HOST_DEVICE bool smooths() const { return floor_ > 0; }

  /// `exponentials` is the sum of e^shifted, and `weighted` that of shifted times its class's weight. Without
  /// smoothing the latter is not used, so a logit of minus infinity for a wrong class costs nothing.
  HPCTRAIN_HOST_DEVICE float loss(float label_weight, float label_shifted, float exponentials, float weighted) const {
    const float log_sum = log_of_large(exponentials);
    const float smoothed = smooths() ? smoothed_weight_ * log_sum - floor_ * weighted : 0;
    return label_share_ * label_weight * (log_sum - label_shifted) + smoothed;
  }

  /// Of one class's logit.
  HPCTRAIN_HOST_DEVICE float gradient(float label_weight, float class_weight, float probability, bool is_label) const {
    const float miss = is_label ? probability - 1 : probability;
    return label_share_ * label_weight * miss + (smoothed_weight_ * probability - floor_ * class_weight);
  }

 private:
  float label_share_, floor_, smoothed_weight_;
};

/// Dice for one sample and class.
struct DiceTerm {
  /// With p the probabilities and t one-hot, `overlap` is the sum of p * t over the positions, and `size` of p + t.
  HPCTRAIN_HOST_DEVICE static DiceTerm of(double overlap, double size) {
    const double dice = (2 * overlap + 1) / (size + 1);
    return {static_cast<float>(1 - dice), static_cast<float>(dice / (size + 1)),
            static_cast<float>((dice - 2) / (size + 1))};
  }

  /// The gradient of a position's probability. Its logit's is probability * (slope - the slopes' expected value).
  HPCTRAIN_HOST_DEVICE float slope(bool is_label) const { return is_label ? label_slope : other_slope; }

  float loss, other_slope, label_slope;
};

/// Loss::class_counts and Loss::confusion, either of which may be null.
struct ClassCounts {
  double* of_class;
  double* confusion;
  int64_t classes;

  bool wanted() const { return of_class != nullptr || confusion != nullptr; }

  /// `Adder::add(double*, double)` is atomic. Whole numbers give the same sum in any order.
  template <typename Adder>
  HPCTRAIN_HOST_DEVICE void count(int64_t label, int64_t predicted, double positions) const {
    if (confusion != nullptr) Adder::add(confusion + label * classes + predicted, positions);
    if (of_class == nullptr) return;
    if (label == predicted) Adder::add(of_class + label, positions);
    Adder::add(of_class + classes + label, positions);
    Adder::add(of_class + 2 * classes + predicted, positions);
  }
};

}  // namespace hpctrain::models
