#include <cmath>
#include <numeric>

#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {
namespace {

ClipState clip_and_check(const Values& gradients, const StepStatistics& step_statistics, float clip_norm,
                         const ClipState& before = {-1, -1, 0}) {
  Bench bench(Precision::fp32);
  const ClipAndCheckFinite step{std::ssize(gradients), clip_norm, bench.floats(), bench.record(), bench.record()};
  bench.set(step.gradients, gradients);
  bench.set_record(step.step_statistics, step_statistics);
  bench.set_record(step.clip_state, before);
  bench.run(*bench.make(step), {}, {step.clip_state});
  return bench.get_record<ClipState>(step.clip_state);
}

TEST(ClipAndCheck, GivesTheMeanGradientsNormAndClipsIt) {
  Draw draw(1);
  for (const int64_t count : {1, 7, 64, 1031, 70001}) {
    const Values gradients = rounded(draw.normal(count));
    double squares = 0;
    for (const double gradient : gradients) squares += gradient * gradient;
    const double divisor = 24, norm = std::sqrt(squares) / divisor;
    for (const double share : {0.0, 0.5, 2.0}) {
      const auto clip_norm = static_cast<float>(share * norm);
      const double scale = (share == 0 ? 1 : std::min(1.0, clip_norm / (norm + 1e-6))) / divisor;
      const ClipState clip_state = clip_and_check(gradients, {.loss = 3, .divisor = divisor}, clip_norm);
      EXPECT_TRUE(is_close({clip_state.gradient_norm, clip_state.gradient_scale}, {norm, scale}, {norm, scale}))
          << count;
      EXPECT_EQ(clip_state.halted, 0);
    }
  }
}

TEST(ClipAndCheck, AZeroDivisorGivesZerosAndGoesOn) {
  for (const float clip_norm : {0.0F, 1.0F}) {
    const ClipState clip_state = clip_and_check(Values(9), {}, clip_norm);
    EXPECT_EQ(clip_state.gradient_norm, 0);
    EXPECT_EQ(clip_state.gradient_scale, 0);
    EXPECT_EQ(clip_state.halted, 0);
  }
}

TEST(ClipAndCheck, HaltsPermanentlyOnNonFiniteValuesOrAFailedRank) {
  const Values ones(5003, 1);
  const StepStatistics sound{.loss = 1, .divisor = 4};
  for (const double bad : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
    for (const size_t place : {0, 2500, 5002}) {
      Values gradients = ones;
      gradients[place] = bad;
      EXPECT_NE(clip_and_check(gradients, sound, place == 0 ? 1 : 0).halted, 0) << bad << " at " << place;
    }
    EXPECT_NE(clip_and_check(ones, {.loss = bad, .divisor = 4}, 0).halted, 0) << "a loss of " << bad;
  }
  EXPECT_NE(clip_and_check(ones, {.loss = 1, .divisor = 4, .failed = 1}, 0).halted, 0);
  EXPECT_NE(clip_and_check(Values(3), {.failed = 2}, 0).halted, 0);
  EXPECT_NE(clip_and_check(ones, sound, 0, {.halted = 1}).halted, 0);
}

struct OptimizerState {
  Values weights, first, second;
};

/// Takes step `t`, counted from 1, as torch.optim does. Returns the sizes of the terms.
OptimizerState reference_update(const OptimizerOptions& o, double lr, int t, const Values& gradients,
                                OptimizerState& state) {
  OptimizerState sizes = state;
  for (size_t i = 0; i < gradients.size(); ++i) {
    double &w = state.weights[i], &m = state.first[i], &v = state.second[i];
    const double decay = o.kind == OptimizerKind::adamw ? 0 : o.weight_decay * w;
    const double g = gradients[i] + decay, g_size = std::abs(gradients[i]) + std::abs(decay);
    sizes.weights[i] = std::abs(w) / 8;
    if (o.kind == OptimizerKind::sgd) {
      sizes.first[i] = std::abs(m) + g_size;
      m = o.momentum * m + g;
      w -= lr * (o.nesterov ? g + o.momentum * m : m);
      sizes.weights[i] += lr * sizes.first[i];
      continue;
    }
    sizes.first[i] = std::abs(m) + (1 - o.beta1) * g_size;
    sizes.second[i] = v + (1 - o.beta2) * g_size * g_size;
    if (o.kind == OptimizerKind::adamw) w *= 1 - lr * o.weight_decay;
    m = o.beta1 * m + (1 - o.beta1) * g;
    v = o.beta2 * v + (1 - o.beta2) * g * g;
    const double rate = lr / (1 - std::pow(o.beta1, t)) / (std::sqrt(v / (1 - std::pow(o.beta2, t))) + o.eps);
    w -= rate * m;
    sizes.weights[i] += rate * sizes.first[i];
  }
  return sizes;
}

/// LAMB is AdamW with each tensor's step stretched to `lr` times the norm of its weights.
OptimizerState reference_lamb(OptimizerOptions options, double lr, int t, const Values& gradients,
                              const std::vector<int64_t>& starts, OptimizerState& state) {
  options.kind = OptimizerKind::adamw;
  const Values before = state.weights;
  OptimizerState sizes = reference_update(options, 1, t, gradients, state);
  const Values steps = plus(before, state.weights, -1);
  for (size_t tensor = 0; tensor + 1 < starts.size(); ++tensor) {
    const auto norm = [&](const Values& values) {
      const double *begin = values.data() + starts[tensor], *end = values.data() + starts[tensor + 1];
      return std::sqrt(std::inner_product(begin, end, begin, 0.0));
    };
    const double rate = lr * (norm(before) > 0 && norm(steps) > 0 ? norm(before) / norm(steps) : 1);
    for (int64_t i = starts[tensor]; i < starts[tensor + 1]; ++i) {
      state.weights[i] = before[i] - rate * steps[i];
      sizes.weights[i] = std::abs(before[i]) / 8 + rate * sizes.weights[i];
    }
  }
  return sizes;
}

class Optimizers : public PrecisionTest {
 protected:
  /// Normal numbers, with zeros at the end of each of LAMB's tensors and in the whole of tensor `blank`.
  Values draw_values(int64_t count, size_t blank) {
    Values values = rounded(draw_.normal(count));
    for (size_t tensor = 0; tensor + 1 < starts_.size(); ++tensor) {
      const int64_t end = starts_[tensor + 1];
      std::fill(values.begin() + std::max(starts_[tensor], tensor == blank ? 0 : end - 100), values.begin() + end, 0);
    }
    return values;
  }

  UpdateWeights step_for(Bench& bench, const OptimizerOptions& options, int64_t count) const {
    const bool sgd = options.kind == OptimizerKind::sgd;
    return {.options = options,
            .count = count,
            .weights = bench.floats(),
            .gradients = bench.floats(),
            .first_moments = sgd && options.momentum == 0 ? Buffer{} : bench.floats(),
            .second_moments = sgd ? Buffer{} : bench.floats(),
            .rounded_weights = is_narrow(GetParam()) ? bench.tensor() : Buffer{},
            .rates = bench.record(),
            .clip_state = bench.record(),
            .tensors = starts_.empty() ? 0 : std::ssize(starts_) - 1,
            .tensor_starts = starts_.empty() ? Buffer{} : bench.record()};
  }

  /// Three steps, each from where the device left the last, and then a halted one.
  void check(const OptimizerOptions& options, int64_t count) {
    SCOPED_TRACE(testing::Message() << count << " weights, decay " << options.weight_decay);
    Bench bench(GetParam());
    const UpdateWeights step = step_for(bench, options, count);
    const auto op = bench.make(step);
    const Values zeros(count);
    const auto read = [&](Buffer buffer) { return buffer ? bench.get(buffer) : zeros; };
    if (step.tensor_starts) bench.set_bytes(step.tensor_starts, std::as_bytes(std::span(starts_)));
    bench.set(step.weights, draw_values(count, 1));
    for (const Buffer moments : {step.first_moments, step.second_moments}) bench.set(moments, zeros);
    bench.set_to_nan(step.rounded_weights, count);

    for (int t = 1; t <= 3; ++t) {
      const float lr = 0.1F / t, scale = 0.3F;
      Values gradients = draw_values(count, 2);
      if (count > 1) gradients.back() = 0;
      OptimizerState state{read(step.weights), read(step.first_moments), read(step.second_moments)};
      const Values scaled = plus(zeros, gradients, scale);
      const OptimizerState sizes = options.kind == OptimizerKind::lamb
                                       ? reference_lamb(options, lr, t, scaled, starts_, state)
                                       : reference_update(options, lr, t, scaled, state);
      bench.set(step.gradients, gradients);
      bench.set_record(step.clip_state, ClipState{.gradient_scale = scale});
      bench.set_record(step.rates, UpdateRates{lr, static_cast<float>(1 - std::pow(options.beta1, t)),
                                               static_cast<float>(std::sqrt(1 - std::pow(options.beta2, t)))});
      bench.run(*op, {}, {step.weights, step.gradients, step.first_moments, step.second_moments, step.rounded_weights});

      EXPECT_TRUE(is_close(read(step.weights), state.weights, sizes.weights)) << "step " << t;
      EXPECT_TRUE(is_close(read(step.first_moments), step.first_moments ? state.first : zeros, sizes.first));
      EXPECT_TRUE(is_close(read(step.second_moments), state.second, sizes.second));
      EXPECT_TRUE(is_exactly(read(step.rounded_weights), step.rounded_weights ? exact(read(step.weights)) : zeros));
      EXPECT_TRUE(is_exactly(read(step.gradients), zeros));
    }

    bench.set_to_nan(step.gradients, count);
    bench.set_record(step.clip_state, ClipState{.gradient_scale = 1, .halted = 1});
    bench.run(*op, {}, {step.gradients});
    EXPECT_TRUE(is_exactly(read(step.gradients), zeros)) << "when halted";
  }

  void check(OptimizerOptions options) {
    check(options, draw_.between(1, 70));
    options.weight_decay = 0.05;
    check(options, 1);
    check(options, 9001);
  }

  void check_lamb(double eps, double weight_decay, const std::vector<int64_t>& sizes) {
    starts_ = {0};
    for (const int64_t size : sizes) starts_.push_back(starts_.back() + round_up(size, 128));
    check({.kind = OptimizerKind::lamb, .beta1 = 0.9, .beta2 = 0.99, .eps = eps, .weight_decay = weight_decay},
          starts_.back());
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
  std::vector<int64_t> starts_;  ///< of LAMB's tensors
};

TEST_P(Optimizers, PlainSgd) { check({.kind = OptimizerKind::sgd}); }
TEST_P(Optimizers, Momentum) { check({.kind = OptimizerKind::sgd, .momentum = 0.9}); }
TEST_P(Optimizers, Nesterov) { check({.kind = OptimizerKind::sgd, .momentum = 0.8, .nesterov = true}); }
TEST_P(Optimizers, Adam) { check({.kind = OptimizerKind::adam, .beta1 = 0.9, .beta2 = 0.999, .eps = 1e-8}); }
TEST_P(Optimizers, AdamW) { check({.kind = OptimizerKind::adamw, .beta1 = 0.8, .beta2 = 0.95, .eps = 1e-2}); }

TEST_P(Optimizers, Lamb) {
  check_lamb(1e-6, 0.05, {1});
  check_lamb(1e-6, 0, {300, 1, 1024, 0, 20000, 128, 2000});
  std::vector<int64_t> uneven(200);
  for (int64_t& size : uneven) size = draw_.one_of({1, 1, 1, 200, 700});
  uneven[77] = 17000;
  check_lamb(1e-6, 0.05, uneven);
}

TEST_P(Optimizers, AnEpsOfZeroLeavesThePaddingZero) {
  for (const OptimizerKind kind : {OptimizerKind::adam, OptimizerKind::lamb}) {
    Bench bench(Precision::fp32);
    starts_ = {0, 128};
    UpdateWeights step = step_for(bench, {.kind = kind}, 128);
    step.rounded_weights = {};
    Values first_only(128);
    first_only[0] = 1;
    for (const Buffer buffer : {step.weights, step.gradients}) bench.set(buffer, first_only);
    for (const Buffer buffer : {step.first_moments, step.second_moments}) bench.set(buffer, Values(128));
    bench.set_bytes(step.tensor_starts, std::as_bytes(std::span(starts_)));
    bench.set_record(step.clip_state, ClipState{.gradient_scale = 1});
    bench.set_record(step.rates, UpdateRates{.lr = 0.25});
    bench.run(*bench.make(step), {}, {step.weights, step.gradients, step.first_moments, step.second_moments});
    EXPECT_TRUE(is_exactly(bench.get(step.weights), plus(first_only, first_only, -0.25)));
  }
}

INSTANTIATE_TEST_SUITE_P(, Optimizers, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

TEST(RunningStatistics, MoveTowardTheBatchStatisticsUnlessHalted) {
  Draw draw(1);
  for (const int64_t count : {2, 37, 3001}) {
    for (const int32_t halted : {0, 1}) {
      SCOPED_TRACE(testing::Message() << count << " values, halted " << halted);
      Bench bench(Precision::fp32);
      const UpdateRunningStatistics step{count,          bench.floats(), bench.floats(),
                                         bench.floats(), bench.floats(), bench.record()};
      const Values sums = rounded(draw.normal(count)), counts = draw.integers(count, 0, 3);
      const Values momenta = rounded(draw.uniform(count, 0, 1));
      Values running = rounded(draw.normal(count)), sizes(count);
      bench.set(step.running, running);
      halted == 1 ? bench.set_to_nan(step.sums, count) : bench.set(step.sums, sums);
      bench.set(step.counts, counts);
      bench.set(step.momenta, momenta);
      bench.set_record(step.clip_state, ClipState{.halted = halted});
      bench.run(*bench.make(step), {}, {step.running, step.sums, step.counts});

      for (int64_t i = 0; i < count; ++i) {
        if (halted == 1 || counts[i] == 0) continue;
        sizes[i] = std::abs(running[i]) + std::abs(sums[i]);
        running[i] = (1 - momenta[i]) * running[i] + momenta[i] * sums[i] / counts[i];
      }
      EXPECT_TRUE(is_close(bench.get(step.running), running, sizes));
      EXPECT_TRUE(is_exactly(bench.get(step.sums), Values(count)));
      EXPECT_TRUE(is_exactly(bench.get(step.counts), Values(count)));
    }
  }
}

}  // namespace
}  // namespace hpctrain::models::test
