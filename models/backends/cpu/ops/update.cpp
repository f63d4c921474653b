#include "models/backends/common/update.hpp"

#include <array>
#include <numeric>

#include "models/backends/as_operator.hpp"
#include "models/backends/cpu/device/parallel.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/ops/optimizer.hpp"

namespace hpctrain::models::cpu {
namespace {

/// It works in double, where no float's square overflows. Several accumulators hide the latency of the additions.
double sum_of_squares(const float* values, int64_t count) {
  constexpr int64_t ways = 32;
  std::array<double, ways> sums{};
  int64_t at = 0;
  for (; at + ways <= count; at += ways) {
    for (int64_t i = 0; i < ways; ++i) sums[i] += static_cast<double>(values[at + i]) * values[at + i];
  }
  double total = std::accumulate(sums.begin(), sums.end(), 0.0);
  for (; at < count; ++at) total += static_cast<double>(values[at]) * values[at];
  return total;
}

class ClipAndCheckOperator final : public Operator {
 public:
  explicit ClipAndCheckOperator(const ClipAndCheckFinite& step)
      : step_(step), blocks_(ceil_div(step.count, task_elements)) {}

  size_t workspace_bytes() const override { return blocks_ * sizeof(double); }

  void run(const Pass& /*pass*/, const Addresses& buffers, std::byte* workspace) override {
    const auto* gradients = buffers.of<const float>(step_.gradients);
    auto* sums = reinterpret_cast<double*>(workspace);
    for_each_block(step_.count, task_elements, [=](int64_t begin, int64_t end) {
      sums[begin / task_elements] = sum_of_squares(gradients + begin, end - begin);
    });
    clip_and_check_finite(std::accumulate(sums, sums + blocks_, 0.0), step_.clip_norm,
                          *buffers.of<const StepStatistics>(step_.step_statistics),
                          *buffers.of<ClipState>(step_.clip_state));
  }

 private:
  ClipAndCheckFinite step_;
  int64_t blocks_;
};

struct OptimizerState {
  float *weights, *gradients, *first_moments, *second_moments;
  const uint8_t* decays;
};

/// The arguments are passed by value, since the compiler would otherwise reload them after every store.
template <UpdateRule rule>
void update_range(const UpdateConstants constants, const UpdateRates rates, float gradient_scale,
                  const OptimizerState state, int64_t begin, int64_t end) {
  constexpr bool keeps_first = rule != UpdateRule::plain_sgd;
  constexpr bool keeps_second = rule == UpdateRule::adam;
  HPCTRAIN_INDEPENDENT
  for (int64_t i = begin; i < end; ++i) {
    float first = keeps_first ? state.first_moments[i] : 0;
    float second = keeps_second ? state.second_moments[i] : 0;
    const float direction = update_direction<rule>(constants, rates, decaying(state.weights[i], state.decays, i),
                                                   state.gradients[i] * gradient_scale, first, second);
    state.weights[i] -= rates.lr * direction;
    state.gradients[i] = 0;
    if constexpr (keeps_first) state.first_moments[i] = first;
    if constexpr (keeps_second) state.second_moments[i] = second;
  }
}

/// LAMB's first half updates the moments, and overwrites the gradients with Adam's update directions.
void find_directions(const UpdateConstants constants, const UpdateRates rates, float gradient_scale,
                     const OptimizerState state, int64_t begin, int64_t end) {
  HPCTRAIN_INDEPENDENT
  for (int64_t i = begin; i < end; ++i) {
    state.gradients[i] = update_direction<UpdateRule::adam>(
        constants, rates, decaying(state.weights[i], state.decays, i), state.gradients[i] * gradient_scale,
        state.first_moments[i], state.second_moments[i]);
  }
}

void apply_directions(float rate, const OptimizerState state, int64_t begin, int64_t end) {
  HPCTRAIN_INDEPENDENT
  for (int64_t i = begin; i < end; ++i) {
    state.weights[i] -= rate * state.gradients[i];
    state.gradients[i] = 0;
  }
}

class WeightUpdater final : public Operator {
 public:
  explicit WeightUpdater(const UpdateWeights& step) : step_(step), constants_(step.options) {}

  size_t workspace_bytes() const override {
    return step_.options.kind == OptimizerKind::lamb ? slots() * sizeof(Squares) + step_.tensors * sizeof(float) : 0;
  }

  void run(const Pass& /*pass*/, const Addresses& buffers, std::byte* workspace) override {
    const OptimizerState state{buffers.of<float>(step_.weights), buffers.of<float>(step_.gradients),
                               buffers.of<float>(step_.first_moments), buffers.of<float>(step_.second_moments),
                               buffers.of<const uint8_t>(step_.decays)};
    const ClipState& clip_state = *buffers.of<const ClipState>(step_.clip_state);
    if (clip_state.halted != 0) {
      std::fill_n(state.gradients, step_.count, 0.0F);
      return;
    }
    const UpdateRates& rates = *buffers.of<const UpdateRates>(step_.rates);
    auto* rounded = buffers.of<BFloat16>(step_.rounded_weights);
    if (step_.options.kind == OptimizerKind::lamb) {
      const TensorPieces pieces{buffers.of<const int64_t>(step_.tensor_starts), step_.tensors, block};
      return take_lamb_step(state, rates, clip_state.gradient_scale, pieces, rounded, workspace);
    }
    visit_update_rule(update_rule(step_.options), [&](auto rule) {
      for_each_block(step_.count, block, [&](int64_t begin, int64_t end) {
        update_range<decltype(rule)::value>(constants_, rates, clip_state.gradient_scale, state, begin, end);
        if (rounded) convert(state.weights + begin, rounded + begin, end - begin);
      });
    });
  }

 private:
  /// A block is small enough that what a loop wrote is still in the nearest caches when it is rounded or summed.
  static constexpr int64_t block = 8192;

  struct Squares {
    double weights, directions;
  };

  int64_t slots() const { return ceil_div(step_.count, block) + step_.tensors; }

  void take_lamb_step(const OptimizerState& state, const UpdateRates& rates, float gradient_scale,
                      const TensorPieces& pieces, BFloat16* rounded, std::byte* workspace) const {
    auto* partials = reinterpret_cast<Squares*>(workspace);
    auto* tensor_rates = reinterpret_cast<float*>(partials + slots());
    for_each_block(step_.count, block, [&](int64_t begin, int64_t end) {
      find_directions(constants_, rates, gradient_scale, state, begin, end);
      for (int64_t at = begin; at < end;) {
        const auto piece = pieces.at(at);
        partials[piece.slot] = {sum_of_squares(state.weights + at, piece.end - at),
                                sum_of_squares(state.gradients + at, piece.end - at)};
        at = piece.end;
      }
    });
    for (int64_t tensor = 0; tensor < step_.tensors; ++tensor) {
      if (pieces.starts[tensor] == pieces.starts[tensor + 1]) continue;
      Squares total{};
      for (int64_t slot = pieces.first_slot(tensor); slot <= pieces.last_slot(tensor); ++slot) {
        total = {total.weights + partials[slot].weights, total.directions + partials[slot].directions};
      }
      tensor_rates[tensor] = lamb_rate(rates, total.weights, total.directions);
    }
    for_each_block(step_.count, block, [&](int64_t begin, int64_t end) {
      for (int64_t at = begin; at < end;) {
        const auto piece = pieces.at(at);
        apply_directions(tensor_rates[piece.tensor], state, at, piece.end);
        at = piece.end;
      }
      if (rounded) convert(state.weights + begin, rounded + begin, end - begin);
    });
  }

  UpdateWeights step_;
  UpdateConstants constants_;
};

class RunningStatisticsUpdater final : public Operator {
 public:
  explicit RunningStatisticsUpdater(const UpdateRunningStatistics& step) : step_(step) {}

  void run(const Pass& /*pass*/, const Addresses& buffers, std::byte* /*workspace*/) override {
    auto* running = buffers.of<float>(step_.running);
    auto* sums = buffers.of<float>(step_.sums);
    auto* counts = buffers.of<float>(step_.counts);
    const auto* momenta = buffers.of<const float>(step_.momenta);
    if (buffers.of<const ClipState>(step_.clip_state)->halted == 0) {
      for (int64_t i = 0; i < step_.count; ++i) {
        running[i] = update_running_statistic(running[i], sums[i], counts[i], momenta[i]);
      }
    }
    std::fill_n(sums, step_.count, 0.0F);
    std::fill_n(counts, step_.count, 0.0F);
  }

 private:
  UpdateRunningStatistics step_;
};

}  // namespace

OperatorPointer operator_for(const ClipAndCheckFinite& step, const OperatorOptions& /*options*/) {
  return std::make_unique<ClipAndCheckOperator>(step);
}

OperatorPointer operator_for(const UpdateWeights& step, const OperatorOptions& /*options*/) {
  return std::make_unique<WeightUpdater>(step);
}

OperatorPointer operator_for(const AverageWeights& step, const OperatorOptions& /*options*/) {
  return as_operator(0, [step](const Pass& /*pass*/, const Addresses& at, std::byte* /*workspace*/) {
    if (at.of<const ClipState>(step.clip_state)->halted != 0) return;
    const UpdateRates rates = *at.of<const UpdateRates>(step.rates);
    const auto* weights = at.of<const float>(step.weights);
    auto* average = at.of<float>(step.average);
    auto* rounded = at.of<BFloat16>(step.rounded_average);
    for_each_block(step.count, task_elements, [=](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) average[i] = update_average(average[i], weights[i], rates);
      if (rounded) convert(average + begin, rounded + begin, end - begin);
    });
  });
}

OperatorPointer operator_for(const UpdateRunningStatistics& step, const OperatorOptions& /*options*/) {
  return std::make_unique<RunningStatisticsUpdater>(step);
}

}  // namespace hpctrain::models::cpu
