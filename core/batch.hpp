#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/shape.hpp"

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

enum class FieldRole {
  input,       ///< normalised floats
  target,      ///< as TargetKind describes it
  weight,      ///< floats, with one channel or the target's, at one position or the target's
  forcing,     ///< the newest step of the normalised input's channels that a rollout takes from the files
  last_input,  ///< the target's channels at the last input step, in its units; NaN where the input has none
};

/// `section` is the NAME of [data.NAME], and `step` counts a rollout's from 0. The first target is field::target.
std::string field_name(FieldRole role, const std::string& section, int64_t step);

/// A field beyond the first input and target: 4-byte words in D,H,W,C order.
struct ExtraField {
  FieldRole role{};
  std::string section;
  int64_t step = 0;
  Shape shape;

  std::string name() const { return field_name(role, section, step); }
  size_t sample_bytes() const { return 4 * shape.elements(); }
};
using ExtraFields = std::vector<ExtraField>;

/// Of one sample.
size_t bytes_of(const ExtraFields& fields);

/// Returns the field of that step or, if it does not change with the step, the first's. It returns null if there is
/// neither.
const ExtraField* find_field(const ExtraFields& fields, FieldRole role, const std::string& section = "",
                             int64_t step = 0);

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

/// The layout of one input, one target, any further fields and the keys.
BatchLayout supervised_batch(size_t input_bytes, size_t target_bytes, const ExtraFields& extra = {});

/// A batch in host memory.
struct HostBatch {
  const std::byte* bytes = nullptr;
  const BatchLayout* layout = nullptr;
  int64_t size = 0;   ///< for which it is laid out
  int64_t count = 0;  ///< the samples that are not padding

  template <typename T>
  const T* field(std::string_view name) const {
    return reinterpret_cast<const T*>(bytes + layout->offset(name, size));
  }
};

}  // namespace hpctrain
