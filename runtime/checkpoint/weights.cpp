#include "runtime/checkpoint/weights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <numeric>
#include <set>
#include <span>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/files/safetensors.hpp"
#include "models/frontends/pt2/pt2.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/weights/fine_tuning.hpp"
#include "models/weights/tensor_order.hpp"
#include "models/weights/tensors.hpp"
#include "models/weights/wrapped_names.hpp"
#include "runtime/train/run_faults.hpp"

namespace hpctrain::checkpoint {
namespace {

void broadcast_in_place(std::span<float> values, RankGroup& ranks) {
  constexpr size_t largest_message = size_t{1} << 20;
  const std::span bytes(reinterpret_cast<char*>(values.data()), values.size_bytes());
  for (size_t done = 0; ranks.size() > 1 && done < bytes.size(); done += largest_message) {
    const size_t size = std::min(largest_message, bytes.size() - done);
    ranks.broadcast({&bytes[done], size}).copy(&bytes[done], size);
  }
}

/// The stored names, and then the aliases, each with its tensor's index.
std::vector<std::pair<std::string, size_t>> all_names(const Weights& weights,
                                                      const std::vector<models::TensorSpec>& specs) {
  std::vector<std::string> names;
  std::vector<size_t> indices(weights.tensors.size());
  std::iota(indices.begin(), indices.end(), 0);
  for (const NamedTensor& tensor : weights.tensors) names.push_back(tensor.name);
  for (const auto& [alias, index] : weights.aliases) {
    names.push_back(alias);
    indices.push_back(index);
  }
  std::vector<std::pair<std::string, size_t>> named;
  for (std::string& name : models::unwrapped_names(std::move(names), specs))
    named.emplace_back(std::move(name), indices[named.size()]);
  return named;
}

/// A state_dict has a tied tensor under each of its names, and the model only under the first.
void keep_one_of_each_tie(const std::vector<models::TensorSpec>& specs, std::vector<NamedTensor>& tensors) {
  std::map<std::string, std::string> first_names;
  for (const models::TensorSpec& spec : specs) {
    for (const std::string& alias : spec.aliases) first_names[alias] = spec.name;
  }
  for (NamedTensor& tensor : tensors) {
    if (first_names.contains(tensor.name)) tensor.name = first_names.at(tensor.name);
  }
  std::set<std::string> seen;
  std::erase_if(tensors, [&](const NamedTensor& tensor) { return !seen.insert(tensor.name).second; });
}

std::vector<NamedTensor> exported_tensors(const std::vector<models::TensorSpec>& specs,
                                          const std::filesystem::path& file) {
  std::vector<NamedTensor> tensors = models::pt2::read_tensors(file);
  keep_one_of_each_tie(specs, tensors);
  return tensors;
}

/// Only the model's own code knows how its tensors start. So all that `init` leaves out start as they were exported.
/// Without `init` the export is what is being left out, but only the tensors of PyTorch's own layers can be drawn anew.
void restore_exported(std::vector<NamedTensor> exported, bool restores_all, std::vector<NamedTensor>& drawn) {
  const std::set<std::string> drawable{"weight", "bias", "running_mean", "running_var"};
  for (NamedTensor& tensor : drawn) {
    const auto own = std::ranges::find(exported, tensor.name, &NamedTensor::name);
    if (own != exported.end() && (restores_all || !drawable.contains(tensor.name.substr(tensor.name.rfind('.') + 1))))
      tensor = std::move(*own);
  }
}

}  // namespace

Weights read_weights(const std::filesystem::path& file, const config::ModelSettings& model) {
  Weights weights{file.string(), files::read_safetensors(file, model.file ? models::pt2::read_fixed_buffers(*model.file)
                                                                          : std::vector<RawTensor>())};
  const files::Metadata metadata = files::read_safetensors_metadata(file);
  std::map<std::string_view, size_t> index_of;
  for (size_t index = 0; index < weights.tensors.size(); ++index) index_of.emplace(weights.tensors[index].name, index);
  for (const auto& [alias, stored] : metadata) {
    if (index_of.contains(stored) && !index_of.contains(alias)) weights.aliases[alias] = index_of.at(stored);
  }
  weights.record = record_in(metadata, weights.source);
  if (!weights.record) weights.record = record_beside(file, model);
  return weights;
}

Weights share_weights(Weights weights, RankGroup& ranks) {
  MessageWriter writer;
  const files::Metadata record = weights.record ? to_metadata(*weights.record) : files::Metadata();
  writer(weights.source, weights.record ? weights.record->source : "", weights.tensors.size(), weights.aliases.size(),
         record.size());
  for (const NamedTensor& tensor : weights.tensors) writer(tensor.name, tensor.shape);
  for (const auto& [alias, index] : weights.aliases) writer(alias, index);
  for (const auto& [key, text] : record) writer(key, text);
  const std::string bytes = ranks.broadcast(writer.bytes());
  if (ranks.rank() == 0) return weights;

  MessageReader reader(bytes);
  std::string record_source;
  reader(weights.source, record_source);
  const size_t tensors = reader.count();
  const size_t aliases = reader.count();
  const size_t texts = reader.count();
  weights.tensors.resize(tensors);
  for (NamedTensor& tensor : weights.tensors) reader(tensor.name, tensor.shape);
  const auto read_map = [&](auto& map, size_t count) {
    for (std::string key; count-- > 0; reader(map[key])) reader(key);
  };
  files::Metadata shared;
  read_map(weights.aliases, aliases);
  read_map(shared, texts);
  reader.expect_end();
  weights.record = record_in(shared, record_source);
  return weights;
}

Weights read_starting_weights(const config::ModelSettings& model, RankGroup& ranks) {
  if (!model.init) return {};
  return share_weights(ranks.rank() == 0 ? read_weights(*model.init, model) : Weights{}, ranks);
}

// A run writes its tensors in the order of its layers, so the first belongs to the layer that reads the input, and the
// last to the one that gives the output.
void inherit_scaling(const Weights& init, config::Settings& settings) {
  if (!init.record || init.tensors.empty()) return;
  const config::Settings& trained = init.record->settings;
  const std::string before = config::to_ini(settings);
  const auto is_kept = [&](const NamedTensor& tensor) {
    return !models::is_covered(tensor.name, settings.model.init_skip);
  };
  config::DataSettings& data = settings.data;
  if (!data.states_input_scaling && is_kept(init.tensors.front())) {
    data.transform = trained.data.transform;
    if (trained.data.normalize == config::Normalize::samples) data.normalize = config::Normalize::samples;
  }
  const LossOptions& loss = settings.train.loss;
  const bool scales_targets = !loss.takes_logits();
  if (!data.states_target_scaling && scales_targets && is_kept(init.tensors.back())) {
    data.target_mean = trained.data.target_mean;
    data.target_std = trained.data.target_std;
  }
  for (auto& [name, section] : data.sections) {
    const auto found = trained.data.sections.find(name);
    if (found == trained.data.sections.end() || !config::is_unscaled(data, name)) continue;
    section.transform = found->second.transform;
    if (found->second.normalize == config::Normalize::samples) section.normalize = config::Normalize::samples;
    if (models::is_covered(name, settings.model.init_skip)) continue;
    section.target_mean = found->second.target_mean;
    section.target_std = found->second.target_std;
  }
  if (config::to_ini(settings) != before) log::info("the data is scaled as it was for " + init.source);
}

std::vector<NamedTensor> shapes_in(const Weights& weights) {
  std::vector<NamedTensor> shapes;
  for (const auto& [name, index] : all_names(weights, {})) shapes.push_back({name, weights.tensors[index].shape, {}});
  return shapes;
}

std::vector<NamedTensor> tensors_for(const std::vector<models::TensorSpec>& specs, Weights weights) {
  std::set<std::string_view> wanted;
  for (const models::TensorSpec& spec : specs) wanted.insert(spec.name);
  const auto names = all_names(weights, specs);
  std::vector<NamedTensor> tensors = std::move(weights.tensors);
  const size_t stored = tensors.size();
  for (size_t index = 0; index < stored; ++index) tensors[index].name = names[index].first;
  for (const auto& [alias, index] : std::span(names).subspan(stored)) {
    if (!wanted.contains(alias)) continue;
    // A model that has the tensor under both names gets a copy for each.
    if (wanted.contains(tensors[index].name)) tensors.push_back(tensors[index]);
    tensors[index].name = alias;
  }
  keep_one_of_each_tie(specs, tensors);
  return tensors;
}

std::vector<NamedTensor> starting_tensors(const std::vector<models::TensorSpec>& specs,
                                          const config::Settings& settings, Weights init) {
  const config::ModelSettings& model = settings.model;
  if (!model.init && !model.file) return models::initial_tensors(specs, settings.train.seed);
  const auto fresh = [&](const std::vector<models::TensorSpec>& some) {
    std::vector<NamedTensor> tensors = models::initial_tensors(some, settings.train.seed);
    if (model.file && !some.empty())
      restore_exported(exported_tensors(specs, *model.file), model.init.has_value(), tensors);
    return tensors;
  };
  if (!model.init)
    return models::pretrained_tensors(specs, exported_tensors(specs, *model.file), model.file->string(),
                                      model.init_skip, fresh);
  std::vector<NamedTensor> kept = shapes_in(init);
  std::erase_if(kept, [&](const NamedTensor& tensor) { return models::is_covered(tensor.name, model.init_skip); });
  const std::string source = init.source;
  try {
    return models::pretrained_tensors(specs, tensors_for(specs, std::move(init)), source, model.init_skip, fresh);
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::bad_data) throw;
    const std::optional<int64_t> head = model.is_built_in() ? models::outputs_in(kept, model.name) : std::nullopt;
    if (!head || head == model.outputs) throw train::DoesNotFit(fault);
    throw train::DoesNotFit({fault.code(), fault.what(),
                             fmt::format("{} To keep its head of {}, set model.outputs = {}.", fault.advice(),
                                         counted(*head, "output"), *head)});
  }
}

void load_everywhere(const std::vector<NamedTensor>& tensors, const models::TensorLayout& layout,
                     const models::Region& region, models::Engine& engine, RankGroup& ranks) {
  constexpr size_t least_piece = size_t{1} << 19;
  std::map<size_t, size_t> by_offset;
  for (size_t index = 0; index < layout.specs().size(); ++index) by_offset[layout.offset(index)] = index;

  const size_t region_start = (region.offset - engine.plan().state.saved.offset) / sizeof(float);
  std::vector<float> piece;
  size_t start = 0;
  for (const auto& [offset, index] : by_offset) {
    const models::TensorSpec& spec = layout.specs()[index];
    piece.resize(offset - start + spec.size());
    if (ranks.rank() == 0) models::to_channels_last(spec, tensors[index].values.data(), &piece[offset - start]);
    if (piece.size() < least_piece && offset != by_offset.rbegin()->first) continue;
    broadcast_in_place(piece, ranks);
    engine.load(piece, region_start + start);
    start += piece.size();
    piece.clear();
  }
}

}  // namespace hpctrain::checkpoint
