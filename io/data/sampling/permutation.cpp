#include "io/data/sampling/permutation.hpp"

#include <algorithm>
#include <bit>

#include "core/random.hpp"

namespace hpctrain::data {
namespace {

/// A Feistel network of fewer bits favours some orders.
constexpr int fewest_network_bits = 8;

int network_bits(uint64_t size) { return std::max<int>(fewest_network_bits, std::bit_width(size - 1)); }

/// The top `bits` bits of SplitMix64's output function.
uint64_t round_function(uint64_t value, uint64_t key, int bits) {
  value += key;
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
  return value >> (64 - bits);
}

}  // namespace

Permutation::Permutation(uint64_t seed, int64_t epoch, int64_t size)
    : size_(size), low_bits_(network_bits(size) / 2), high_bits_(network_bits(size) - low_bits_) {
  for (size_t round = 0; round < keys_.size(); ++round) {
    const auto bits = random_bits(seed, RandomPurpose::sample_order, static_cast<uint32_t>(epoch), round);
    keys_[round] = (uint64_t{bits[0]} << 32) | bits[1];
  }
}

uint64_t Permutation::scramble(uint64_t value) const {
  uint64_t high = value >> low_bits_;
  uint64_t low = value - (high << low_bits_);
  for (size_t round = 0; round < keys_.size(); round += 2) {
    high ^= round_function(low, keys_[round], high_bits_);
    low ^= round_function(high, keys_[round + 1], low_bits_);
  }
  return (high << low_bits_) | low;
}

int64_t Permutation::operator[](int64_t position) const {
  uint64_t value = scramble(position);
  while (value >= size_) value = scramble(value);
  return static_cast<int64_t>(value);
}

}  // namespace hpctrain::data
