// These test the augmentations through MoveTargets. input_test.cpp checks LoadInput against the same reference.
#include <cmath>
#include <map>
#include <numeric>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/draws_reference.hpp"

namespace hpctrain::models::test {
namespace {

Values counting(int64_t count) {
  Values values(count);
  std::iota(values.begin(), values.end(), 0);
  return values;
}

/// The pass's targets start `skipped` words into their allocation.
Values moved_targets(const Augmentation& augmentation, const Shape& shape, const std::vector<SampleKey>& keys,
                     Values targets, int64_t skipped = 0) {
  Bench bench(Precision::fp32);
  const MoveTargets step{
      augmentation,    shape, static_cast<uint32_t>(ignored_label), bench.add(Stored::int32), bench.add(Stored::int32),
      bench.keys(keys)};
  bench.set(step.moved, Values(targets.size(), 1e9));
  targets.insert(targets.begin(), skipped, 0);
  bench.set(step.targets, targets);
  bench.skip(step.targets, 4 * skipped);
  bench.run(*bench.make(step, 2, {std::ssize(keys)}), {std::ssize(keys)}, {step.moved});
  return bench.get(step.moved);
}

void check_targets(Draw& draw, const AugmentOptions& moves, const Shape& shape, int64_t samples) {
  SCOPED_TRACE(to_string(shape));
  const Augmentation augmentation{moves, static_cast<uint64_t>(draw.between(INT64_MIN, INT64_MAX))};
  const std::vector<SampleKey> keys = draw.keys(samples);
  const Values targets = counting(samples * shape.elements());
  EXPECT_TRUE(is_exactly(moved_targets(augmentation, shape, keys, targets, draw.between(0, 1)),
                         reference::augmented(augmentation, shape, keys, targets, ignored_label)));
}

/// Expects `kinds` different samples among `moved`, each as common as chance allows.
void expect_equally_common(const Values& moved, int64_t elements, int64_t kinds) {
  std::map<Values, double> counts;
  for (auto sample = moved.begin(); sample != moved.end(); sample += elements) ++counts[{sample, sample + elements}];
  EXPECT_EQ(std::ssize(counts), kinds);
  const double mean = static_cast<double>(moved.size()) / elements / kinds;
  for (const auto& [sample, count] : counts) EXPECT_NEAR(count, mean, 4.5 * std::sqrt(mean));
}

/// Returns one sample, augmented for each of the keys.
Values moved_copies(const AugmentOptions& moves, const Shape& shape, const std::vector<SampleKey>& keys) {
  Values targets = counting(std::ssize(keys) * shape.elements());
  for (double& target : targets) target = std::fmod(target, shape.elements());
  return moved_targets({moves, 3}, shape, keys, targets);
}

std::vector<SampleKey> keys_apart(int64_t count, const SampleKey& distance) {
  std::vector<SampleKey> keys(count);
  for (int64_t i = 0; i < count; ++i) keys[i] = {i * distance.sample, i * distance.epoch};
  return keys;
}

TEST(MovedTargets, MatchTheReference) {
  Draw draw(1);
  for (int i = 0; i < 40; ++i) {
    Shape shape = draw.shape(i % 4);
    if (draw.coin()) shape.channels = draw.between(1, 2);
    const AugmentOptions moves = draw.moves(shape);
    check_targets(draw, moves, shape, 7);
  }
}

TEST(MovedTargets, LargeSamples) {
  Draw draw(2);
  check_targets(draw, {{0, 1, 1}, true, 9}, {1, {1, 190, 190}, 2}, 2);
  check_targets(draw, {{1, 1, 1}, true, 2}, {20, {11, 13, 13}, 3}, 2);
}

TEST(MovedTargets, ShiftsBeyondTheExtent) {
  Draw draw(3);
  check_targets(draw, {.shift = 7}, {1, {1, 1, 4}, 1}, 60);
  check_targets(draw, {.shift = int64_t{1} << 61}, {3, {2, 3, 4}, 3}, 9);
}

// These draws shape users' results. Never change them.
TEST(MovedTargets, DrawsNeverChange) {
  const double p = ignored_label;
  EXPECT_EQ(moved_copies({{0, 1, 1}, true, 1}, {1, {1, 3, 3}, 2}, {{0, 0}, {5'000'000'001, 1'000'000}}),
            (Values{p, p, p, 0, 1, 2, 3, 4, 5, 5, 4, 3, 8, 7, 6, p, p, p}));
  EXPECT_EQ(reference::moves({{{1, 1, 1}, true, 100}, 0x123456789abcdef0}, 3, {5'000'000'001, 1'000'000}),
            (reference::Moves{{0, 0, 0}, 1, {-45, 16, 70}}));
}

TEST(MovedTargets, EveryOutcomeIsEquallyLikely) {
  for (const SampleKey& distance : {SampleKey{1, 0}, {int64_t{1} << 32, 0}, {0, 1}}) {
    const std::vector<SampleKey> keys = keys_apart(1600, distance);
    expect_equally_common(moved_copies({.flip = {1, 1, 1}}, {1, {2, 2, 2}, 3}, keys), 8, 8);
    expect_equally_common(moved_copies({.rot90 = true}, {1, {1, 2, 2}, 2}, keys), 4, 4);
    expect_equally_common(moved_copies({.shift = 3}, {1, {1, 1, 4}, 1}, keys), 4, 7);
  }
}

TEST(MovedTargets, DrawsAreIndependent) {
  const std::vector<SampleKey> keys = keys_apart(4000, {1, 0});
  expect_equally_common(moved_copies({.shift = 1}, {1, {2, 2, 2}, 3}, keys), 8, 27);
  expect_equally_common(moved_copies({{0, 0, 1}, true, 1}, {1, {1, 3, 3}, 2}, keys), 9, 72);
  // The draws are taken in pairs, of neighbouring samples and then of neighbouring epochs.
  expect_equally_common(moved_copies({.rot90 = true}, {1, {1, 2, 2}, 2}, keys), 8, 16);
  expect_equally_common(moved_copies({.rot90 = true}, {1, {1, 2, 2}, 2}, keys_apart(4000, {0, 1})), 8, 16);
}

}  // namespace
}  // namespace hpctrain::models::test
