#pragma once

#include <algorithm>
#include <array>

#include "models/backends/common/loss.hpp"
#include "models/backends/cpu/device/precision.hpp"
#include "models/backends/cpu/device/vectors.hpp"

namespace hpctrain::models::cpu {

/// Where a pass's logits, labels and gradients are.
struct LabelledLogits {
  Precision precision;
  int64_t classes;
  const void* logits;
  const int32_t* labels;
  void* gradients;  ///< may be null
};

/// The softmax of up to `lanes` consecutive positions. Few classes fill no vector, so their positions lie side by
/// side and the loops run along those; with one lane they run along the classes. A spare lane has `ignored_label`.
template <int lanes>
class Softmax {
 public:
  template <typename Value>
  using Lanes = std::array<Value, lanes>;

  /// `scratch` holds 2 * lanes * classes floats.
  Softmax(const LabelledLogits& pass, int64_t first, int64_t end, float* scratch)
      : pass_(pass),
        first_(first),
        count_(std::min<int64_t>(lanes, end - first)),
        shifted_(scratch),
        probabilities_(scratch + lanes * pass.classes) {
    labels.fill(ignored_label);
    std::copy_n(pass.labels + first, count(), labels.begin());
    load_logits();
    const Lanes<float> largest = predict();
    for_each([&](int c, int lane) {
      shifted_[c * lanes + lane] -= largest[lane];
      probabilities_[c * lanes + lane] = exp_of_negative(shifted(c, lane));
    });
    exponentials = sum([&](int c, int lane) { return probability(c, lane); });
    Lanes<float> shares;
    for (int lane = 0; lane < lanes; ++lane) shares[lane] = 1 / exponentials[lane];
    for_each([&](int c, int lane) { probabilities_[c * lanes + lane] *= shares[lane]; });
  }

  bool counts(int lane) const { return labels[lane] != ignored_label; }
  /// A logit less its position's largest.
  float shifted(int c, int lane) const { return shifted_[c * lanes + lane]; }
  float probability(int c, int lane) const { return probabilities_[c * lanes + lane]; }

  /// Each lane's sum of `term(class, lane)`.
  template <typename Term>
  Lanes<float> sum(const Term& term) const {
    Lanes<float> sums{};
    if constexpr (lanes == 1) {
      double total = 0;
      const auto classes = static_cast<int>(pass_.classes);
#pragma omp simd reduction(+ : total)
      for (int c = 0; c < classes; ++c) total += term(c, 0);
      sums[0] = static_cast<float>(total);
    } else {
      for_each([&](int c, int lane) { sums[lane] += term(c, lane); });
    }
    return sums;
  }

  /// Writes `gradient(class, lane)`, or zero for an ignored position. That overwrites the softmax.
  template <typename Gradient>
  void write_gradients(const Gradient& gradient) {
    for_each([&](int c, int lane) {
      const float value = gradient(c, lane);
      shifted_[c * lanes + lane] = counts(lane) ? value : 0;
    });
    if constexpr (lanes > 1) {
      for_each([&](int c, int lane) { probabilities_[lane * pass_.classes + c] = shifted(c, lane); });
    }
    visit_cpu_precision(pass_.precision, [&]<typename T>(std::type_identity<T>) {
      convert(in_memory_order(), static_cast<T*>(pass_.gradients) + first_ * pass_.classes, count() * pass_.classes);
    });
  }

  Lanes<int32_t> labels, predicted;
  Lanes<float> exponentials;  ///< the sums of e^shifted

 private:
  int64_t count() const { return lanes == 1 ? 1 : count_; }
  /// Where values stop as floats on their way in and out.
  float* in_memory_order() const { return lanes == 1 ? shifted_ : probabilities_; }

  template <typename Visit>
  void for_each(const Visit& visit) const {
    const auto classes = static_cast<int>(pass_.classes);
    if constexpr (lanes == 1) {
      HPCTRAIN_INDEPENDENT
      for (int c = 0; c < classes; ++c) visit(c, 0);
    } else {
      for (int c = 0; c < classes; ++c) {
        HPCTRAIN_INDEPENDENT
        for (int lane = 0; lane < lanes; ++lane) visit(c, lane);
      }
    }
  }

  void load_logits() {
    if (count() < lanes) std::fill_n(in_memory_order(), lanes * pass_.classes, 0.0F);
    visit_cpu_precision(pass_.precision, [&]<typename T>(std::type_identity<T>) {
      const T* from = static_cast<const T*>(pass_.logits) + first_ * pass_.classes;
      convert(from, in_memory_order(), count() * pass_.classes);
    });
    if constexpr (lanes > 1) {
      for_each([&](int c, int lane) { shifted_[c * lanes + lane] = probabilities_[lane * pass_.classes + c]; });
    }
  }

  /// Returns the largest logits.
  Lanes<float> predict() {
    Lanes<float> largest;
    if constexpr (lanes == 1) {
      float most = -INFINITY;
#pragma omp simd reduction(max : most)
      for (int64_t c = 0; c < pass_.classes; ++c) most = shifted_[c] > most ? shifted_[c] : most;
      largest[0] = most;
      // Leaving out the last class keeps the result a class, even among NaNs.
      predicted[0] = static_cast<int32_t>(std::find(shifted_, shifted_ + pass_.classes - 1, most) - shifted_);
    } else {
      largest.fill(-INFINITY);
      // In a local and without a choice, or GCC does not vectorise.
      Lanes<int32_t> best{};
      const float* logits = shifted_;
      for_each([&](int c, int lane) {
        const float logit = logits[c * lanes + lane];
        const float before = largest[lane];
        best[lane] += (c - best[lane]) & -static_cast<int32_t>(logit > before);
        largest[lane] = std::max(before, logit);
      });
      predicted = best;
    }
    return largest;
  }

  const LabelledLogits pass_;
  const int64_t first_, count_;
  float* const shifted_;
  float* const probabilities_;
};

}  // namespace hpctrain::models::cpu
