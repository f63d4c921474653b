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
std::vector<NamedTensor> starting_tensors(const std::vector<TensorSpec>& specs, const Settings& settings, Weights init);

/// Gives every rank's engine rank 0's `state`, which has the same size on all.
void load_everywhere(std::vector<float> state, Engine& engine, RankGroup& ranks);

}  // namespace hpctrain
