#pragma once

#include <cstdint>
#include <functional>
#include <numeric>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpctrain::models {

/// A parameter or a buffer: one entry of what PyTorch calls the state_dict.
struct TensorSpec {
  std::string name;
  std::vector<int64_t> shape;  ///< PyTorch's
  /// It starts uniform on `start` ± `spread`.
  float start = 0;
  float spread = 0;
  /// Only a buffer has one. It follows the batches' statistics at this rate, and gets no gradient.
  std::optional<float> momentum;
  /// Whether the next tensor must follow it in memory without a gap, for a kernel that takes the two as one.
  bool adjoins_next = false;
  bool frozen = false;  ///< It never changes.

  // The graph fills these in. PyTorch orders each row as [channels][positions], and the back ends the other way round.
  int layer = 0;
  int64_t row_channels = 1;
  int64_t row_positions = 1;

  bool decays = true;                ///< whether weight decay applies to it
  std::vector<std::string> aliases;  ///< its other names, if it is tied

  int64_t size() const { return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()); }
  bool is_parameter() const { return !momentum; }
  bool is_trained() const { return is_parameter() && !frozen; }
  bool is_running() const { return !is_parameter() && !frozen; }
};

/// Keeps the draws for a layer or a tensor apart from those for others, whatever else the model holds. It is FNV-1a,
/// which unlike std::hash is the same in every build.
inline uint32_t random_stream(std::string_view name) {
  uint32_t hash = 2166136261U;
  for (const unsigned char letter : name) hash = (hash ^ letter) * 16777619U;
  return hash;
}

}  // namespace hpctrain::models
