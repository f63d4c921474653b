#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/named_tensor.hpp"
#include "core/services.hpp"
#include "io/config/settings.hpp"
#include "models/engine.hpp"
#include "runtime/checkpoint/training_record.hpp"

namespace hpctrain::checkpoint {

/// The tensors of a safetensors file. All ranks have their names and shapes, and only rank 0 their values.
struct Weights {
  std::string source;
  std::vector<NamedTensor> tensors;
  /// Further names, each with the index of its tensor. safetensors stores a tied tensor only once.
  std::map<std::string, size_t> aliases;
  std::optional<TrainingRecord> record;
};

/// Reads the file in this process alone. `model` is that of the configuration.
Weights read_weights(const std::filesystem::path& file, const config::ModelSettings& model);
/// Gives the other ranks what rank 0 has read. All ranks call it.
Weights share_weights(Weights weights, RankGroup& ranks);
/// Reads the weights of `model.init`, if it is set. All ranks call it.
Weights read_starting_weights(const config::ModelSettings& model, RankGroup& ranks);

/// Gives `settings` the input and target scaling that `init` was trained with. It skips a scaling that they state
/// themselves, or whose first or last layer is in `model.init_skip`.
void inherit_scaling(const Weights& init, config::Settings& settings);

/// The tensors' shapes, under every name that a built-in model might know them by.
std::vector<NamedTensor> shapes_in(const Weights& weights);
/// The tensors under the names that a model with these `specs` has for them, as far as it has any.
std::vector<NamedTensor> tensors_for(const std::vector<models::TensorSpec>& specs, Weights weights);

/// For rank 0: what a new run starts from, in the order of `specs`. `init` is of `model.init`, if that is set.
/// Throws DoesNotFit if they are of another model.
std::vector<NamedTensor> starting_tensors(const std::vector<models::TensorSpec>& specs,
                                          const config::Settings& settings, Weights init);

/// Sets `region` of every rank's engine, which lies as `layout` says, to rank 0's `tensors`. They are in the order of
/// the layout's specs. It goes a few tensors at a time, so no rank needs room for another copy of all.
void load_everywhere(const std::vector<NamedTensor>& tensors, const models::TensorLayout& layout,
                     const models::Region& region, models::Engine& engine, RankGroup& ranks);

}  // namespace hpctrain::checkpoint
