#include <cmath>

#include "models/cpu/operators.hpp"
#include "models/cpu/parallel.hpp"

namespace hpctrain::cpu {
namespace {

struct LossSums {
  double loss = 0;
  double score = 0;
};

/// e^x for x <= 0, to about one unit in the last place. Unlike std::exp it vectorises. NaN passes through.
float exp_of_negative(float x) {
  // x = n ln 2 + r. Adding `rounder` leaves n in the low bits, and ln 2 comes in two parts so that r is exact.
  constexpr float rounder = 0x1.8p23F;
  const float rounded = x * 1.44269504F + rounder;
  const float n = rounded - rounder;
  const float r = x - n * 0.693359375F + n * 2.12194440e-4F;
  const float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
  const float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
  const float power = series * float_from_bits((bits_of(rounded) + 127) << 23);
  return x < -87 ? 0.0F : power;
}

/// Of one position. `gradient` may be null.
template <typename T>
void add_cross_entropy(const T* logits, int64_t classes, int32_t label, float smoothing, T* gradient, LossSums& sums) {
  const auto logit = [=](int64_t c) { return static_cast<float>(logits[c]); };
  int64_t predicted = 0;
  float largest = logit(0);
  for (int64_t c = 1; c < classes; ++c) {
    if (logit(c) > largest) largest = logit(predicted = c);
  }
  double total = 0;
  double spread = 0;
#pragma omp simd reduction(+ : total, spread)
  for (int64_t c = 0; c < classes; ++c) {
    total += exp_of_negative(logit(c) - largest);
    spread += largest - logit(c);
  }
  const float floor = smoothing / static_cast<float>(classes);
  sums.loss += std::log(total) + (1.0 - smoothing) * (static_cast<double>(largest) - logit(label));
  if (smoothing > 0) sums.loss += floor * spread;
  sums.score += predicted == label ? 1 : 0;
  if (!gradient) return;

  const auto share = static_cast<float>(1 / total);
  HPCTRAIN_INDEPENDENT
  for (int64_t c = 0; c < classes; ++c) gradient[c] = T(exp_of_negative(logit(c) - largest) * share - floor);
  gradient[label] = T(static_cast<float>(exp_of_negative(logit(label) - largest) / total - floor - (1.0 - smoothing)));
}

template <typename T>
LossSums squared_error(const T* outputs, const float* targets, int64_t count, T* gradient) {
  double squares = 0;
  double distances = 0;
#pragma omp simd reduction(+ : squares, distances)
  for (int64_t i = 0; i < count; ++i) {
    const double error = static_cast<double>(static_cast<float>(outputs[i])) - targets[i];
    squares += error * error;
    distances += std::abs(error);
  }
  if (gradient) {
    HPCTRAIN_INDEPENDENT
    for (int64_t i = 0; i < count; ++i) gradient[i] = T(2 * (static_cast<float>(outputs[i]) - targets[i]));
  }
  return {squares, distances};
}

/// Its items are what the mean is over: positions for labels, and elements for values.
template <typename T>
class LossTaker final : public Operator {
 public:
  LossTaker(const Loss& step, const OperatorOptions& options)
      : step_(step),
        item_elements_(step.options.target_kind() == TargetKind::labels ? step.shape.channels : 1),
        block_(items_in_task(item_elements_)),
        workspace_bytes_(ceil_div(items_in(largest_pass(options)), block_) * sizeof(LossSums)) {}

  size_t workspace_bytes() const override { return workspace_bytes_; }

  void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) override {
    const T* output = buffers.of<const T>(step_.output);
    T* doutput = buffers.of<T>(step_.doutput);
    auto* sums = reinterpret_cast<LossSums*>(workspace);
    const int64_t items = items_in(pass.samples);
    for_each_block(items, block_, [&](int64_t begin, int64_t end) {
      sums[begin / block_] = sum_block(output, pass.targets, begin, end, doutput);
    });
    Tally& tally = *buffers.of<Tally>(step_.tally);
    for (const LossSums& block : std::span(sums, ceil_div(items, block_))) {
      tally.loss += block.loss;
      tally.score += block.score;
    }
    tally.divisor += static_cast<double>(items);
    tally.scored += static_cast<double>(items);
  }

 private:
  int64_t items_in(int64_t samples) const { return samples * step_.shape.elements() / item_elements_; }

  LossSums sum_block(const T* output, const std::byte* targets, int64_t begin, int64_t end, T* doutput) const {
    const auto gradient_of = [&](int64_t item) { return doutput ? doutput + item * item_elements_ : nullptr; };
    LossSums sums;
    switch (step_.options.kind) {
      case LossKind::cross_entropy:
        for (int64_t item = begin; item < end; ++item) {
          add_cross_entropy(output + item * item_elements_, item_elements_,
                            reinterpret_cast<const int32_t*>(targets)[item],
                            static_cast<float>(step_.options.label_smoothing), gradient_of(item), sums);
        }
        break;
      default:
        sums = squared_error(output + begin, reinterpret_cast<const float*>(targets) + begin, end - begin,
                             gradient_of(begin));
        break;
    }
    return sums;
  }

  Loss step_;
  int64_t item_elements_, block_;
  size_t workspace_bytes_;
};

}  // namespace

OperatorPointer operator_for(const Loss& step, const OperatorOptions& options) {
  return make_typed<LossTaker>(options.precision, step, options);
}

}  // namespace hpctrain::cpu
