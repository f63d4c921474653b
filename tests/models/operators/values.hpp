#pragma once

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

#include "core/options.hpp"
#include "core/samples.hpp"
#include "core/shape.hpp"

namespace hpctrain::models::test {

/// A tensor of any type, in the order in which the device holds it.
using Values = std::vector<double>;

/// Each value as the nearest number that `precision` multiplies without loss.
Values rounded(Values values, Precision precision = Precision::fp32);
Values absolute(Values values);
/// a + factor * b.
Values plus(Values a, const Values& b, double factor = 1);

/// Seeded test data.
class Draw {
 public:
  explicit Draw(uint64_t seed) : engine_(seed) {}

  /// Both ends included.
  int64_t between(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(engine_); }
  int64_t one_of(std::initializer_list<int64_t> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }
  bool coin() { return between(0, 1) == 1; }

  Values normal(int64_t count, double mean = 0, double deviation = 1);
  Values uniform(int64_t count, double low, double high);
  Values integers(int64_t count, int64_t low, int64_t high);
  /// A small shape whose channels are sometimes a whole number of vectors and sometimes not.
  Shape shape(int rank);
  /// Draws at least one kind of augmentation. It makes the shape square for rot90.
  AugmentOptions moves(Shape& shape);
  /// The keys have sample numbers beyond 32 bits, and late epochs.
  std::vector<SampleKey> keys(int64_t count);

 private:
  std::mt19937_64 engine_;
};

}  // namespace hpctrain::models::test
