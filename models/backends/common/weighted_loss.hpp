#pragma once

#include "models/backends/common/loss.hpp"

namespace hpctrain::models {

/// The general form of the losses: with weights, soft labels or `pos_weight`. Both back ends and the host's validation
/// share it. Positions count through all the samples of a pass.
template <typename T>
struct WeightedLoss {
  WeightedLoss(const LossOptions& options, const Shape& shape, const Shape& weight_shape)
      : kind(options.kind),
        has_soft_labels(options.soft_labels),
        smoothing(static_cast<float>(options.label_smoothing)),
        channels(shape.channels),
        positions(shape.positions()),
        weight_channels(weight_shape.channels),
        weights_a_position(weight_shape.positions() > 1) {}

  /// Returns where a position's weights are, or null.
  HPCTRAIN_HOST_DEVICE const float* weights_at(int64_t position) const {
    if (weights == nullptr) return nullptr;
    return weights + (weights_a_position ? position : position / positions) * weight_channels;
  }
  HPCTRAIN_HOST_DEVICE float weight_of(const float* of_position, int64_t channel) const {
    return of_position == nullptr ? 1.0F : of_position[weight_channels > 1 ? channel : 0];
  }
  HPCTRAIN_HOST_DEVICE float class_weight(int64_t c) const { return class_weights == nullptr ? 1 : class_weights[c]; }

  /// Adds one element of a loss on values.
  template <typename Formula>
  HPCTRAIN_HOST_DEVICE void add_element(int64_t index, int64_t channel, float weight, LossSums& sums) const {
    const float target = static_cast<const float*>(targets)[index], x = static_cast<float>(output[index]);
    ElementLoss element = element_loss<Formula>(x, target);
    if (class_weights != nullptr && has_target(target)) {
      // A factor on the positive term is the same as a factor on the whole loss of a larger target.
      const float positive = class_weights[channel] * target, factor = 1 - target + positive;
      const ElementLoss moved = Formula::of(x, factor > 0 ? positive / factor : 0);
      element = {factor * moved.loss, element.score, factor * moved.gradient};
    }
    const double counted = has_target(target) ? std::fabs(weight) : 0;
    add_loss_sums(sums, {weight * element.loss, counted, static_cast<double>(weight) * element.score, counted});
    if (doutput != nullptr) doutput[index] = static_cast<T>(weight * element.gradient);
  }

  /// Returns the position's label: the most probable of soft labels, or `ignored_label` if one of them is missing.
  HPCTRAIN_HOST_DEVICE int32_t label_at(int64_t position) const {
    if (!has_soft_labels) return static_cast<const int32_t*>(targets)[position];
    const float* shares = static_cast<const float*>(targets) + position * channels;
    int32_t label = 0;
    for (int32_t c = 0; c < channels; ++c) {
      if (!has_target(shares[c])) return ignored_label;
      if (shares[c] > shares[label]) label = c;
    }
    return label;
  }

  /// What the mean of cross entropy is over. As in PyTorch, class weights count in it only for hard labels.
  HPCTRAIN_HOST_DEVICE double divisor_of(int32_t label, float weight) const {
    return static_cast<double>(std::fabs(weight)) * (has_soft_labels ? 1 : class_weight(label));
  }

  /// Adds one position of cross entropy.
  HPCTRAIN_HOST_DEVICE void add_position(int64_t position, LossSums& sums) const {
    const T* logits = output + position * channels;
    T* gradients = doutput == nullptr ? nullptr : doutput + position * channels;
    const int32_t label = label_at(position);
    if (label == ignored_label) {
      for (int64_t c = 0; gradients != nullptr && c < channels; ++c) gradients[c] = T(0.0F);
      return;
    }
    const auto logit = [&](int64_t c) { return static_cast<float>(logits[c]); };
    const auto share = [&](int64_t c) {
      const float given = has_soft_labels ? static_cast<const float*>(targets)[position * channels + c]
                                          : static_cast<float>(c == label);
      return class_weight(c) * ((1 - smoothing) * given + smoothing / static_cast<float>(channels));
    };
    int32_t predicted = 0;
    for (int32_t c = 1; c < channels; ++c) predicted = logit(c) > logit(predicted) ? c : predicted;
    const float largest = logit(predicted);
    float exponentials = 0, shares = 0, shifted = 0;
    for (int64_t c = 0; c < channels; ++c) {
      exponentials += exp_of_negative(logit(c) - largest);
      shares += share(c);
      shifted += share(c) == 0 ? 0 : share(c) * (logit(c) - largest);
    }
    const float weight = weight_of(weights_at(position), 0);
    add_loss_sums(sums, {static_cast<double>(weight) * (shares * log_of_large(exponentials) - shifted),
                         divisor_of(label, weight), predicted == label ? weight : 0, std::fabs(weight)});
    for (int64_t c = 0; gradients != nullptr && c < channels; ++c)
      gradients[c] = static_cast<T>(weight * (shares * exp_of_negative(logit(c) - largest) / exponentials - share(c)));
  }

  /// Adds whole positions on the host.
  void add_positions(int64_t begin, int64_t end, LossSums& sums) const {
    for (int64_t position = begin; position < end && kind == LossKind::cross_entropy; ++position)
      add_position(position, sums);
    visit_value_loss(kind, [&]<typename Formula>(Formula) {
      for (int64_t position = begin; position < end; ++position) {
        const float* own = weights_at(position);
        for (int64_t c = 0; c < channels; ++c)
          add_element<Formula>(position * channels + c, c, weight_of(own, c), sums);
      }
    });
  }

  LossKind kind;
  bool has_soft_labels;
  float smoothing;
  int64_t channels, positions, weight_channels;
  bool weights_a_position;
  const T* output = nullptr;
  const void* targets = nullptr;
  // These three may be null. Under bce the class weights are those of `pos_weight`.
  const float* weights = nullptr;
  const float* class_weights = nullptr;
  T* doutput = nullptr;
};

/// Points the formula at the buffers of a Loss.
template <typename T, typename Step, typename Where>
WeightedLoss<T> bind_weighted_loss(const Step& step, const Where& at) {
  WeightedLoss<T> loss(step.options, step.shape, step.weight_shape);
  loss.output = at.template of<const T>(step.output);
  loss.targets = at.template of<const void>(step.targets);
  loss.weights = at.template of<const float>(step.weights);
  loss.class_weights = at.template of<const float>(step.class_weights);
  loss.doutput = at.template of<T>(step.doutput);
  return loss;
}

}  // namespace hpctrain::models
