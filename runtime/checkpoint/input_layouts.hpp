#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/data/dataset.hpp"
#include "io/files/safetensors.hpp"

// What `export` must know of a model's inputs, and could otherwise learn only from the data files.

namespace hpctrain::checkpoint {

struct InputLayout {
  Shape shape;  ///< of a sample or a patch
  /// For each channel, its place among those that `mean` counts, which the steps of a history share.
  std::vector<int64_t> kept;
};

/// By the NAME of [data.NAME], which is empty for the first input.
using InputLayouts = std::map<std::string, InputLayout>;

/// The layout of an input that has no history.
InputLayout plain_layout(const Shape& shape);

InputLayouts input_layouts(const data::Dataset& dataset, const config::DataSettings& settings);

/// Adds the layouts to a training record's metadata, unless its `input_shape` tells as much.
files::Metadata with_input_layouts(files::Metadata metadata, const InputLayouts& layouts);

/// Returns nothing if the metadata has none. Throws ExitCode::bad_data if they are damaged.
std::optional<InputLayouts> input_layouts_in(const files::Metadata& metadata, const std::string& source);

}  // namespace hpctrain::checkpoint
