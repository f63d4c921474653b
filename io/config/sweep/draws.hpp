#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// A sweep's random choices. Each is a pure function of the seed, the key's name and the trial, the same on any machine.
// Stored sweeps rely on them to resume, so they must never change.

namespace hpctrain::config {

/// This type can hold both a uint64 seed and a negative label.
using WideInteger = __int128;

template <typename T>
struct Ends {
  T low;
  T high;
};

/// The low end is below the high one, and above 0 if it is logarithmic. Both can be drawn.
struct Distribution {
  bool logarithmic = false;
  std::variant<Ends<WideInteger>, Ends<double>> ends;
};

/// Returns the value as text. A real number has 4 significant digits, or more if the ends are close together.
std::string draw(const Distribution& distribution, uint64_t seed, std::string_view key, int64_t trial);

/// Draws the numbers below `size` without replacement, and reshuffles when they run out, so that all come up evenly.
class ShuffledChoices {
 public:
  ShuffledChoices(size_t size, uint64_t seed, std::string_view key);
  size_t next();

 private:
  std::vector<size_t> choices_;
  uint64_t seed_;
  uint32_t stream_;
  uint64_t drawn_ = 0;
};

}  // namespace hpctrain::config
