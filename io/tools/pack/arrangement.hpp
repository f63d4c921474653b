#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "io/tools/pack/sample_source.hpp"

namespace hpctrain::tools {

/// How the arrays of several files make one run of samples, by the rules of training. Arrays in IDX and .npy files have
/// no dataset's name.
struct Arrangement {
  std::vector<data::Shard> shards;  ///< those that hold samples, at least one
  std::vector<int64_t> rows;        ///< of each file, empty ones too
  SampleLayout layout;              ///< but for its type

  std::optional<int> sample_axis() const { return shards.front().sample_axis; }
};

/// `axes` are those of the command line. Throws ExitCode::usage if they do not fit or are needed, and else
/// ExitCode::bad_data. `targets`, if there are any, may tell which axis is N.
Arrangement arrange_inputs(std::vector<data::StoredArray> arrays, const std::optional<std::string>& axes,
                           const std::vector<data::StoredArray>& targets);
Arrangement arrange_targets(std::vector<data::StoredArray> arrays, const std::optional<std::string>& axes,
                            const Arrangement& inputs);

}  // namespace hpctrain::tools
