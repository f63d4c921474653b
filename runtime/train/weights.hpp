#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "core/named_tensor.hpp"
#include "core/services.hpp"
#include "io/config/settings.hpp"
#include "models/engine.hpp"

namespace hpctrain {

/// The tensors of a safetensors file. All ranks have their names and shapes, and only rank 0 their values.
struct Weights {
  std::string source;
  std::vector<NamedTensor> tensors;
};

/// Rank 0 reads the file. All ranks call it.
Weights read_weights(const std::filesystem::path& file, RankGroup& ranks);

/// The names and shapes of the tensors that `skipped` does not cover.
std::vector<NamedTensor> kept_shapes(const Weights& weights, const std::vector<std::string>& skipped);

/// For rank 0: what a new run starts from, in the order of `specs`. `init` is of `model.init`, if that is set.
/// Throws Unfit if they are of another model.
std::vector<NamedTensor> starting_tensors(const std::vector<TensorSpec>& specs, const Settings& settings, Weights init);

/// Sets `region` of every rank's engine, which lies as `layout` says, to rank 0's `tensors`. They are in the order of
/// the layout's specs. It goes a few tensors at a time, so no rank needs room for another copy of all.
void load_everywhere(const std::vector<NamedTensor>& tensors, const TensorLayout& layout, const Region& region,
                     Engine& engine, RankGroup& ranks);

}  // namespace hpctrain
