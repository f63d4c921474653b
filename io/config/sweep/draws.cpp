#include "io/config/sweep/draws.hpp"

#include <fmt/format.h>
#include <xxhash.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "core/text.hpp"

namespace hpctrain::config {
namespace {

uint32_t stream_of(std::string_view key) { return XXH32(key.data(), key.size(), 0); }

uint64_t random_word(uint64_t seed, uint32_t stream, uint64_t counter) {
  const auto bits = random_bits(seed, RandomPurpose::sweep, stream, counter);
  return uint64_t{bits[0]} << 32 | bits[1];
}

/// Maps `word` uniformly to a number below `count`, which is at most 2^64.
uint64_t below(WideInteger count, uint64_t word) {
  return static_cast<uint64_t>(static_cast<unsigned __int128>(count) * word >> 64);
}

/// Each bit of `word` picks one half of the interval. sqrt rounds alike on every machine, which `exp` and `log` do not.
double bisect(Ends<double> ends, bool logarithmic, uint64_t word) {
  for (int bit = 63; bit >= 0; --bit) {
    const double middle = logarithmic ? std::sqrt(ends.low) * std::sqrt(ends.high) : (ends.low + ends.high) / 2;
    ((word >> bit & 1) != 0 ? ends.low : ends.high) = middle;
  }
  return ends.low;
}

WideInteger number_between(Ends<WideInteger> ends, bool logarithmic, uint64_t word) {
  if (!logarithmic) return ends.low + below(ends.high - ends.low + 1, word);
  const double value = bisect({static_cast<double>(ends.low), static_cast<double>(ends.high + 1)}, true, word);
  return std::clamp(static_cast<WideInteger>(value), ends.low, ends.high);
}

/// Returns enough digits for the range to have at least about 50 distinct values.
int significant_digits(Ends<double> ends) {
  int digits = 4;
  double narrowness = std::max(std::abs(ends.low), std::abs(ends.high)) / (ends.high - ends.low);
  for (; narrowness > 20 && digits < 17; ++digits) narrowness /= 10;
  return digits;
}

double number_between(Ends<double> ends, bool logarithmic, uint64_t word) {
  const double value = bisect(ends, logarithmic, word);
  const double rounded = parse_finite(fmt::format("{:.{}g}", value, significant_digits(ends))).value_or(value);
  return std::clamp(rounded, ends.low, ends.high);
}

}  // namespace

std::string draw(const Distribution& distribution, uint64_t seed, std::string_view key, int64_t trial) {
  const uint64_t word = random_word(seed, stream_of(key), trial);
  return std::visit([&](auto ends) { return fmt::format("{}", number_between(ends, distribution.logarithmic, word)); },
                    distribution.ends);
}

ShuffledChoices::ShuffledChoices(size_t size, uint64_t seed, std::string_view key)
    : choices_(size), seed_(seed), stream_(stream_of(key)) {
  std::iota(choices_.begin(), choices_.end(), 0);
}

// This is one step of a Fisher-Yates shuffle.
size_t ShuffledChoices::next() {
  const size_t place = drawn_ % choices_.size();
  std::swap(choices_[place], choices_[place + below(choices_.size() - place, random_word(seed_, stream_, drawn_++))]);
  return choices_[place];
}

}  // namespace hpctrain::config
