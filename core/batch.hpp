#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hpctrain {

/// What a sample's random draws depend on, besides the seed and the layer.
struct SampleKey {
  int64_t sample = 0;  ///< its number in the split, in stored order
  int64_t epoch = 0;
};

/// The names by which a graph finds its inputs in a batch.
namespace field {
inline constexpr const char* input = "input";    ///< as InputFormat describes it
inline constexpr const char* target = "target";  ///< as TargetKind describes it
inline constexpr const char* keys = "keys";      ///< SampleKey
}  // namespace field

/// A batch is a list of named fields in one block of memory, so that one copy takes it to the device. Each field is
/// aligned, and holds all the samples one after another.
struct BatchLayout {
  struct Field {
    std::string name;
    size_t sample_bytes = 0;
  };

  /// Where a field starts in a batch of `samples`.
  size_t offset(std::string_view name, int64_t samples) const;
  size_t bytes(int64_t samples) const;

  std::vector<Field> fields;
};

/// The layout of one input, one target and the keys.
BatchLayout supervised_batch(size_t input_bytes, size_t target_bytes);

}  // namespace hpctrain
