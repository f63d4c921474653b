#include "tests/models/operators/values.hpp"

#include <algorithm>
#include <cmath>

namespace hpctrain::models::test {

Values rounded(Values values, Precision precision) {
  const int digits = precision == Precision::bf16 ? 8 : precision == Precision::fp32 ? 24 : 11;
  for (double& value : values) {
    if (!std::isfinite(value)) continue;
    int exponent = 0;
    std::frexp(value, &exponent);
    if (precision == Precision::fp16) exponent = std::max(exponent, -13);
    value = std::ldexp(std::nearbyint(std::ldexp(value, digits - exponent)), exponent - digits);
  }
  return values;
}

Values absolute(Values values) {
  for (double& value : values) value = std::abs(value);
  return values;
}

Values plus(Values a, const Values& b, double factor) {
  for (size_t i = 0; i < a.size(); ++i) a[i] += factor * b.at(i);
  return a;
}

Values Draw::normal(int64_t count, double mean, double deviation) {
  // The distribution itself may not have a deviation of zero.
  std::normal_distribution standard;
  Values values(count);
  for (double& value : values) value = standard(engine_) * deviation + mean;
  return values;
}

Values Draw::uniform(int64_t count, double low, double high) {
  std::uniform_real_distribution distribution(low, high);
  Values values(count);
  for (double& value : values) value = distribution(engine_);
  return values;
}

Values Draw::integers(int64_t count, int64_t low, int64_t high) {
  Values values(count);
  for (double& value : values) value = static_cast<double>(between(low, high));
  return values;
}

Shape Draw::shape(int rank) {
  Shape drawn{.channels = one_of({1, 2, 3, 4, 7, 8, 12, 16, 17, 24, 33, 40}), .rank = rank};
  for (int axis = 3 - rank; axis < 3; ++axis) drawn.extent[axis] = between(1, 12 / rank);
  return drawn;
}

AugmentOptions Draw::moves(Shape& shape) {
  AugmentOptions drawn;
  do {
    for (int axis = 3 - shape.rank; axis < 3; ++axis) drawn.flip[axis] = between(0, 1);
    drawn.rot90 = shape.rank >= 2 && coin();
    drawn.shift = one_of({0, 0, 1, 2, 5});
  } while (!drawn.any());
  if (drawn.rot90) shape.extent.h = shape.extent.w;
  return drawn;
}

std::vector<SampleKey> Draw::keys(int64_t count) {
  std::vector<SampleKey> drawn(count);
  for (SampleKey& key : drawn) key = {between(0, int64_t{1} << 40), between(0, 1'000'000)};
  return drawn;
}

}  // namespace hpctrain::models::test
