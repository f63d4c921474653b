#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

// A sweep's random choices. Each is a pure function of the seed, the key's name and the trial, the same on any machine.
// Stored sweeps resume by them, so they never change.

namespace hpctrain::config {

/// Holds both a seed and a negative label.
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

/// As text. A real number has 4 significant digits, or more if the ends are close together.
std::string draw(const Distribution& distribution, uint64_t seed, std::string_view key, int64_t trial);

/// Deals the numbers below `size` like cards: in a random order, then in another, and so on. So they come up evenly.
class Deck {
 public:
  Deck(size_t size, uint64_t seed, std::string_view key);
  size_t deal();

 private:
  std::vector<size_t> cards_;
  uint64_t seed_;
  uint32_t stream_;
  uint64_t dealt_ = 0;
};

}  // namespace hpctrain::config
