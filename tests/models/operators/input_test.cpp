#include <array>
#include <cmath>
#include <limits>

#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/draws_reference.hpp"

namespace hpctrain::models::test {
namespace {

/// Stored elements, and the numbers that they stand for.
struct StoredValues {
  std::vector<std::byte> bytes;
  Values values;

  template <typename T>
  void add(T element, double value) {
    const auto view = std::as_bytes(std::span(&element, 1));
    bytes.insert(bytes.end(), view.begin(), view.end());
    values.push_back(value);
  }
};

struct InputCase {
  ElementType type{};
  Shape shape;
  InputFunction function{};
  double scale = 1;
  /// If not zero, the stored values and the means are small whole numbers away from it.
  double centre = 0;
  AugmentOptions moves;
  /// Whether the samples are aligned, and only the channels' axis is out of place.
  bool is_dense = false;
};

template <typename T>
void add_element(Draw& draw, const InputCase& c, StoredValues& stored) {
  const bool positive = c.function == InputFunction::log1p;
  if constexpr (std::is_same_v<T, Float16>) {
    const int64_t sign = positive ? 0 : draw.between(0, 1), exponent = draw.between(0, 30);
    const int64_t fraction = draw.between(0, 1023);
    const double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    stored.add(static_cast<uint16_t>(sign << 15 | exponent << 10 | fraction), sign == 1 ? -size : size);
  } else {
    double value = c.centre + draw.between(-9, 9);
    if (c.centre == 0) {
      if constexpr (std::is_integral_v<T>) {
        value = draw.between(positive ? 0 : std::numeric_limits<T>::min(), std::numeric_limits<T>::max());
      } else {
        value = draw.uniform(1, positive ? 0 : -100, 100).front();
      }
    }
    const auto element = static_cast<T>(value);
    stored.add(element, element);
  }
}

class Inputs : public PrecisionTest {
 protected:
  /// Stores the axes in a random order, with up to two more channels than are kept. Returns where the kept ones lie.
  std::vector<InputChannel> draw_layout(const InputCase& c, LoadInput& step) {
    const int64_t stored_channels = c.shape.channels + draw_.between(0, 2);
    std::array order{0, 1, 2, 3};
    for (int i = 3; i > 0; --i) std::swap(order.at(i), order.at(draw_.between(0, i)));
    if (c.is_dense) order = draw_.coin() ? std::array{2, 1, 0, 3} : std::array{3, 2, 1, 0};
    int64_t channel_stride = 0;
    step.stored_elements = 1;
    for (const int axis : order) {
      (axis == 3 ? channel_stride : step.strides[axis]) = step.stored_elements;
      step.stored_elements *= axis == 3 ? stored_channels : c.shape.extent[axis];
    }
    std::vector<InputChannel> channels(c.shape.channels);
    int64_t kept = draw_.between(0, stored_channels - 1);
    for (InputChannel& channel : channels) {
      const double mean = c.centre == 0 ? draw_.normal(1).front() * c.scale : c.centre + draw_.between(-3, 3);
      channel = {kept++ % stored_channels * channel_stride, mean, draw_.uniform(1, 0.1, 4).front()};
    }
    return channels;
  }

  void check(const InputCase& c) {
    SCOPED_TRACE(testing::Message() << to_string(c.shape) << " of element type " << static_cast<int>(c.type));
    Bench bench(GetParam());
    LoadInput step{.type = c.type, .shape = c.shape, .scale = c.scale, .function = c.function};
    step.augmentation = {c.moves, 5};
    step.channels = bench.record();
    step.y = bench.tensor();
    step.stored = bench.record();
    const int64_t skipped = c.is_dense ? 0 : 1;
    bench.skip(step.stored, skipped * size_of(c.type));
    if (c.moves.any()) step.keys = bench.record();
    const std::vector<InputChannel> channels = draw_layout(c, step);
    bench.set_bytes(step.channels, std::as_bytes(std::span(channels)));
    const std::vector<int64_t> pass_sizes{1, 3};
    const auto op = bench.make(step, 2, pass_sizes);
    for (const int64_t samples : pass_sizes) {
      // One element comes first, since a pass's inputs may start anywhere in the batch.
      StoredValues stored;
      visit_element_type(c.type, [&]<typename T>(std::type_identity<T>) {
        for (int64_t i = 0; i < skipped + samples * step.stored_elements; ++i) add_element<T>(draw_, c, stored);
      });
      Values dense(samples * c.shape.elements());
      for (int64_t i = 0; i < std::ssize(dense); ++i) {
        int64_t index = channels[i % c.shape.channels].offset, rest = i / c.shape.channels;
        for (const int axis : {2, 1, 0}) {
          index += rest % c.shape.extent[axis] * step.strides[axis];
          rest /= c.shape.extent[axis];
        }
        dense[i] = stored.values.at(skipped + rest * step.stored_elements + index);
      }
      const std::vector<SampleKey> keys = draw_.keys(samples);
      Values expected = reference::augmented(step.augmentation, c.shape, keys, dense, 0), sizes(expected.size());
      for (int64_t i = 0; i < std::ssize(expected); ++i) {
        const InputChannel& channel = channels[i % c.shape.channels];
        const double scaled = expected[i] * c.scale;
        const double x = c.function == InputFunction::log1p ? std::log1p(scaled) : scaled;
        expected[i] = (x - channel.mean) * channel.inverse_std;
        sizes[i] = (std::abs(x - c.centre) + std::abs(channel.mean - c.centre)) * channel.inverse_std / 4;
      }
      bench.set_bytes(step.stored, stored.bytes);
      bench.set_to_nan(step.y, expected.size());
      if (step.keys) bench.set_bytes(step.keys, std::as_bytes(std::span(keys)));
      bench.run(*op, {samples}, {step.y});
      EXPECT_TRUE(is_close(bench.get(step.y), expected, sizes, rounding()));
    }
  }

  Draw draw_{static_cast<uint64_t>(GetParam())};
};

TEST_P(Inputs, EveryTypeInAnyAxisOrder) {
  using enum ElementType;
  for (const ElementType type : {uint8, int8, uint16, int16, uint32, int32, float16, float32, float64}) {
    for (int rank = 0; rank <= 3; ++rank) {
      check({type, draw_.shape(rank), InputFunction::none, draw_.coin() ? 1 : 1.0 / 255});
    }
    check({type, draw_.shape(2), InputFunction::log1p, 0.3});
  }
}

TEST_P(Inputs, EveryTypeIsAugmentedInAnyAxisOrder) {
  using enum ElementType;
  for (const ElementType type : {uint8, int8, uint16, int16, uint32, int32, float16, float32, float64}) {
    for (int rank = 0; rank <= 3; ++rank) {
      InputCase c{type, draw_.shape(rank), draw_.coin() ? InputFunction::none : InputFunction::log1p};
      if (draw_.coin()) c.shape.channels = draw_.between(1, 3);
      c.moves = draw_.moves(c.shape);
      check(c);
    }
  }
}

TEST_P(Inputs, EveryTypeWithItsChannelsFirstOrLast) {
  using enum ElementType;
  for (const ElementType type : {uint8, int8, uint16, int16, uint32, int32, float16, float32, float64}) {
    for (const Shape& shape :
         {Shape{1, {1, 1, 16}, 1}, {3, {1, 76, 76}, 2}, {4, {5, 12, 12}, 3}, {70, {1, 4, 20}, 2}}) {
      const InputFunction function = draw_.coin() ? InputFunction::none : InputFunction::log1p;
      check({.type = type, .shape = shape, .function = function, .is_dense = true});
    }
  }
  check({.type = int32, .shape = {2, {1, 8, 8}, 2}, .centre = -2e9, .is_dense = true});
}

TEST_P(Inputs, LargeSamples) {
  check({.type = ElementType::uint8, .shape = {1, {1, 75, 75}, 2}, .moves = {{0, 1, 1}, true, 4}});
  check({.type = ElementType::int16, .shape = {4, {11, 12, 12}, 3}, .moves = {{1, 1, 1}, true, 2}});
  check({.type = ElementType::float32, .shape = {1, {1, 1, 3001}, 1}, .moves = {{0, 0, 1}, false, 2500}});
  check({ElementType::uint8, {1, {1, 97, 101}, 2}});
  check({ElementType::int16, {4, {11, 12, 13}, 3}});
}

TEST_P(Inputs, WideTypesKeepTheirLastDigits) {
  check({.type = ElementType::int32, .shape = draw_.shape(1), .centre = -2e9});
  check({.type = ElementType::uint32, .shape = draw_.shape(2), .centre = 4e9});
  check({.type = ElementType::float64, .shape = draw_.shape(3), .centre = 1e12});
}

TEST_P(Inputs, Log1pKeepsTinyValues) { check({ElementType::float32, draw_.shape(2), InputFunction::log1p, 1e-9}); }

INSTANTIATE_TEST_SUITE_P(, Inputs, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
