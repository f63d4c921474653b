#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/settings.hpp"
#include "io/data/index/stored_array.hpp"

// These functions infer axes from netCDF's dimension names and MATLAB's order. `key` is the setting or option that
// would state them.

namespace hpctrain::data {

/// Normalises a name, so that "Latitude" and "lat" are the same.
std::string usual_spelling(const std::string& name);

/// Returns, for each axis of `array`, the axis of `other`, which has its rank, that is the same dimension. Those that
/// share no name are paired in order.
std::vector<int> match_axes(const StoredArray& array, const StoredArray& other);

/// Returns `array` as a shard whose samples are read like those of `first`: by the names of their dimensions, or else
/// as they are stored.
Shard shard_like(StoredArray array, const Shard& first);
/// Whether such a shard's samples have the shape of the first's.
bool has_samples_like(const Shard& shard, const Shard& first);

/// Throws if only one of two inputs that state no axes is MATLAB's.
void check_same_order(const StoredArray& array, const StoredArray& first);
/// Throws if `axes`, from its attribute, give a dimension another letter than it had in training.
void check_letters_as_trained(const StoredArray& array, const std::string& axes, const config::DataAxes& trained);

/// Whether it has the dimensions of the training files, in another order.
bool is_transposed_from_training(const StoredArray& array, const config::DataAxes& trained);

/// Whether the training files' axes are reversed for this array, since only one of the two is from MATLAB.
bool is_reversed_from_training(const StoredArray& array, const config::DataAxes& trained);

/// Whether the two have the same number of axes, and a dimension of the same name.
bool share_dimensions(const StoredArray& array, const StoredArray& other);

/// An input and the target, if any, that has a value for each of its samples.
struct InputAndTarget {
  const StoredArray* input;
  const StoredArray* target;
};

/// Returns the axes of the first input, which states none, from its format or else from the training files. It returns
/// nothing if only the shape can tell, and throws if the format is ambiguous.
std::optional<std::string> conventional_axes(std::span<const InputAndTarget> files, const config::DataAxes& trained,
                                             std::string_view key);

/// A target whose format tells its axes, as a shard with the samples of `input` and their order of axes.
struct AlignedTarget {
  Shard shard;
  std::string axes;  ///< a letter for each stored axis; empty where they depend on the model
};

/// Aligns a target that states no axes, or returns nothing if only its shape can tell. `input_axes` are in the order in
/// which the samples of `input` are read, with N anywhere. `first` is the split's first target, if this is a later one.
std::optional<AlignedTarget> align_target(const StoredArray& target, const Shard& input, const std::string& input_axes,
                                          const Shard* first, std::string_view key);

/// Throws if `input` is transposed by its names, while a target without such names has several axes to a sample.
void check_can_follow(const StoredArray& target, const Shard& input, std::string_view key);

}  // namespace hpctrain::data
