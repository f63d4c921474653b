#include "tests/models/operators/draws_reference.hpp"

#include <cmath>

#include "core/random.hpp"

namespace hpctrain::models::test::reference {
namespace {

std::array<uint32_t, 4> sample_bits(uint64_t seed, RandomPurpose purpose, uint32_t stream, const SampleKey& key,
                                    uint64_t block) {
  constexpr uint64_t word = uint64_t{1} << 32;
  const auto philox_key = random_bits(seed, purpose, stream, 0);
  const auto sample = static_cast<uint64_t>(key.sample);
  // `random_bits` makes its last three arguments the counter's fourth, third, and first two words.
  return random_bits(philox_key[1] * word + philox_key[0],
                     static_cast<RandomPurpose>(sample / word * 65536 + block / word), static_cast<uint32_t>(key.epoch),
                     sample % word * word + block % word);
}

/// Where a position ends up, which may be outside the extent.
Extent destination(const Moves& drawn, const Extent& extent, Extent at) {
  for (int axis = 0; axis < 3; ++axis) {
    if (drawn.flip[axis] == 1) at[axis] = extent[axis] - 1 - at[axis];
  }
  for (int turn = 0; turn < drawn.turns; ++turn) at = {at.d, extent.w - 1 - at.w, at.h};
  for (int axis = 0; axis < 3; ++axis) at[axis] += drawn.shift[axis];
  return at;
}

}  // namespace

bool is_kept(const Dropout& step, const SampleKey& key, int64_t element) {
  const uint32_t word =
      sample_bits(step.seed, RandomPurpose::dropout, step.stream, key, element / 8).at(element % 8 / 2);
  return (element % 2 == 0 ? word % 65536 : word / 65536) >= std::round(step.probability * 65536.0);
}

Moves moves(const Augmentation& augmentation, int rank, const SampleKey& key) {
  const AugmentOptions& options = augmentation.moves;
  const auto bits = sample_bits(augmentation.seed, RandomPurpose::augmentation, 0, key, 0);
  Moves drawn{.turns = options.rot90 ? bits[3] / 8 % 4 : 0};
  for (int axis = 0; axis < 3; ++axis) {
    drawn.flip[axis] = options.flip[axis] * ((bits[3] >> axis) % 2);
    if (axis < 3 - rank) continue;
    drawn.shift[axis] = static_cast<int64_t>(bits.at(axis) * 0x1p-32 * (2.0 * options.shift + 1)) - options.shift;
  }
  return drawn;
}

Values augmented(const Augmentation& augmentation, const Shape& shape, const std::vector<SampleKey>& keys,
                 const Values& values, double padding) {
  const Extent& extent = shape.extent;
  Values result(values.size(), padding);
  for (int64_t sample = 0; sample < std::ssize(keys); ++sample) {
    const Moves drawn = moves(augmentation, shape.rank, keys[sample]);
    for (int64_t p = 0; p < shape.positions(); ++p) {
      const Extent at = destination(drawn, extent, {p / extent.w / extent.h, p / extent.w % extent.h, p % extent.w});
      int64_t to = sample;
      bool inside = true;
      for (int axis = 0; axis < 3 && inside; ++axis) {
        inside = at[axis] >= 0 && at[axis] < extent[axis];
        to = to * extent[axis] + at[axis];
      }
      for (int64_t c = 0; inside && c < shape.channels; ++c) {
        result[to * shape.channels + c] = values[(sample * shape.positions() + p) * shape.channels + c];
      }
    }
  }
  return result;
}

}  // namespace hpctrain::models::test::reference
