#include "runtime/infer/export.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/log.hpp"
#include "core/single_rank.hpp"
#include "core/text.hpp"
#include "io/config/trained.hpp"
#include "io/files/atomic_file.hpp"
#include "models/export/onnx.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/weights/tensors.hpp"
#include "runtime/checkpoint/input_layouts.hpp"
#include "runtime/infer/predict.hpp"
#include "runtime/infer/trained_weights.hpp"
#include "runtime/startup/task_builder.hpp"

namespace hpctrain::infer {
namespace {

namespace fs = std::filesystem;
using checkpoint::InputLayouts;
using config::DataSettings;

void refuse_other_file(const fs::path& output) {
  std::error_code absent;
  if (!fs::exists(output, absent)) return;
  if (fs::is_regular_file(output, absent) && (fs::is_empty(output, absent) || models::to_onnx::is_onnx_model(output)))
    return;
  throw Error(ExitCode::usage, fmt::format("--output {} exists, and is not an ONNX model", output.string()),
              "Write the model to another file, or remove that one first.");
}

/// The channels that the settings keep of each input, by its section.
std::map<std::string, std::vector<int64_t>> chosen_channels(const DataSettings& data) {
  std::map<std::string, std::vector<int64_t>> channels{{"", data.channels}};
  for (const auto& [name, section] : data.sections) {
    if (section.input) channels[name] = section.channels;
  }
  return channels;
}

/// Returns nothing if the weights do not tell, or if --set has changed what they tell.
std::optional<InputLayouts> recorded_layouts(const checkpoint::Weights& weights, const DataSettings& data) {
  if (!weights.record || !weights.record->input) return std::nullopt;
  const DataSettings& trained = weights.record->settings.data;
  const auto channels = chosen_channels(data);
  if (channels != chosen_channels(trained) || data.forecast.history != trained.forecast.history) return std::nullopt;
  std::optional<InputLayouts> layouts =
      checkpoint::input_layouts_in(files::read_safetensors_metadata(weights.source), weights.source);
  if (!layouts && data.forecast.history == 1) layouts = {{"", checkpoint::plain_layout(*weights.record->input)}};
  if (!layouts ||
      !std::ranges::equal(*layouts, channels, [](auto& one, auto& other) { return one.first == other.first; }))
    return std::nullopt;
  if (!data.has_patches()) return trained.has_patches() ? std::nullopt : layouts;
  Shape& shape = layouts->at("").shape;
  shape.extent = extent_of(data.patch.sizes);
  return shape.rank == std::ssize(data.patch.sizes) ? layouts : std::nullopt;
}

InputLayouts layouts_in_training_files(const startup::ConfigSource& source, const std::string& weights,
                                       DataSettings data) {
  log::info(fmt::format("{} does not record these inputs' shapes, so they are those of data.train", weights));
  data.train = config::InferenceConfig(source.file, source.overrides).as_written().settings.data.train;
  data.validation.clear();
  SingleRank alone;
  const data::Dataset dataset(data, data::Split::train, TargetKind::none, alone, {.may_map = false});
  return checkpoint::input_layouts(dataset, data);
}

DataSettings settings_of_port(const DataSettings& data, const std::string& name) {
  return name.empty() ? data : config::settings_of_section(data, name);
}

/// Repeats a single value, and leaves an empty list so. `key` lacks its section.
std::vector<double> one_for_each(std::vector<double> values, int64_t channels, const std::string& section,
                                 const char* key) {
  if (values.size() == 1) values.resize(channels, double{values.front()});
  if (values.empty() || std::ssize(values) == channels) return values;
  throw Error(ExitCode::bad_config,
              fmt::format("data.{}{} has {} values, but the model has {} there", section.empty() ? "" : section + ".",
                          key, values.size(), counted(channels, "channel")),
              "Give one value, or one for each channel.");
}

models::to_onnx::InputScaling input_scaling(const DataSettings& all, const std::string& name,
                                            const checkpoint::InputLayout& layout) {
  const DataSettings data = settings_of_port(all, name);
  const auto by_channel = [&](const std::vector<double>& given, const char* key) {
    const std::vector<double> once = one_for_each(given, std::ranges::max(layout.kept) + 1, name, key);
    std::vector<double> values(once.empty() ? 0 : layout.kept.size());
    for (size_t channel = 0; channel < values.size(); ++channel) values[channel] = once[layout.kept[channel]];
    return values;
  };
  const InputTransform& transform = data.transform;
  models::to_onnx::InputScaling scaling{
      .transform = {transform.scale, transform.function, by_channel(transform.mean, "mean"),
                    by_channel(transform.std, "std")},
      .by_samples = data.normalize == config::Normalize::samples,
      .kept = layout.kept,
      .fill = by_channel(data.fill.values, "fill"),
      .fills_with_mean = data.fill.with_mean};
  for (const double mark : data.missing) {
    if (!data.has_logits && !std::isnan(mark)) scaling.marks.push_back(mark);
  }
  return scaling;
}

/// For each channel of the first output, the input channel that holds its last step, or -1.
std::vector<int64_t> last_input_channels(const DataSettings& data, const checkpoint::InputLayout& input,
                                         const Shape& output) {
  std::vector<int64_t> last;
  last.reserve(data.trained_axes.continued.size());
  for (const int64_t kept : data.trained_axes.continued)
    last.push_back(input.kept.rend() - std::find(input.kept.rbegin(), input.kept.rend(), kept) - 1);
  const bool fits = output == Shape{std::ssize(last), input.shape.extent, input.shape.rank};
  if (data.forecast.is_residual && (!fits || std::ranges::count(last, -1) > 0)) {
    throw Error(ExitCode::bad_config,
                "model.residual is set, but the weights do not record which input each channel of the output continues",
                "Export weights that hpctrain has trained with each channel of data.target in data.input too.");
  }
  return fits && !data.has_logits ? last : std::vector<int64_t>();
}

models::to_onnx::Scaling scaling_of(const DataSettings& data, const InputLayouts& layouts, const models::Graph& graph) {
  models::to_onnx::Scaling scaling{.last_input = last_input_channels(data, layouts.at(""), graph.output_shape()),
                                   .is_residual = data.forecast.is_residual};
  for (const auto& [name, layout] : layouts)
    scaling.inputs[name.empty() ? field::input : name] = input_scaling(data, name, layout);
  for (size_t head = 0; head < graph.outputs.size(); ++head) {
    const std::string name = head == 0 ? "" : graph.outputs[head].name;
    const DataSettings own = settings_of_port(data, name);
    const int64_t channels = graph.output_shape(head).channels;
    scaling.outputs.push_back({one_for_each(own.target_mean, channels, name, "target_mean"),
                               one_for_each(own.target_std, channels, name, "target_std")});
  }
  return scaling;
}

models::Graph graph_of(config::Settings& settings, const InputLayouts& layouts, const checkpoint::Weights& weights) {
  config::ModelSettings& model = settings.model;
  // Weights that lack the head are refused later, with all else that they lack.
  if (model.is_built_in() && !model.outputs)
    model.outputs = models::outputs_in(checkpoint::shapes_in(weights), model.name).value_or(1);
  models::NamedPorts ports;
  for (const auto& [name, section] : settings.data.sections) {
    if (section.target) ports.heads.push_back(name);
    if (section.input) ports.inputs.emplace_back(name, layouts.at(name).shape);
  }
  return startup::build_model(model, layouts.at("").shape, weights, ports);
}

void note_what_callers_must_do(const DataSettings& data) {
  if (!data.channels.empty()) log::info("the input has only the channels that data.channels lists, in that order");
  if (!data.has_patches() || data.normalize != config::Normalize::samples) return;
  log::warning("the exported model standardises each patch by itself, and `predict` the whole sample",
               "To tile a larger sample, standardise it first, and export with --set data.normalize=none.");
}

void write_model(const ExportOptions& options, config::Settings settings, checkpoint::Weights weights) {
  refuse_other_file(options.output);
  const std::string source = weights.source;
  std::optional<InputLayouts> layouts = recorded_layouts(weights, settings.data);
  if (!layouts) layouts = layouts_in_training_files(options.config, source, settings.data);
  models::Graph graph = graph_of(settings, *layouts, weights);
  const std::string input = to_string(layouts->at("").shape), output = to_string(graph.output_shape());
  std::vector<NamedTensor> tensors =
      models::match_tensors(graph.tensors, checkpoint::tensors_for(graph.tensors, std::move(weights)), source,
                            fmt::format(" The samples are {}.", input));
  const models::to_onnx::Scaling scaling = scaling_of(settings.data, *layouts, graph);
  const std::string bytes = models::to_onnx::serialize(std::move(graph), std::move(tensors), scaling, HPCTRAIN_VERSION);
  files::remove_unfinished(options.output);
  files::write_file(options.output, {bytes});
  note_what_callers_must_do(settings.data);
  log::info(fmt::format("wrote {}, {} with the weights of {}: from Nx{} to Nx{}", options.output.string(),
                        format_bytes(bytes.size()), source, input, output));
}

}  // namespace

void export_model(const ExportOptions& options, cluster::MpiGroup& ranks) {
  TrainedWeights trained = find_trained_weights(without_data_files(options.config), options.weights, false, ranks);
  // Rank 0 works alone from here, for as long as it takes.
  ranks.monitor().set_timeout(std::chrono::years(1));
  if (ranks.rank() == 0) write_model(options, std::move(trained.settings), std::move(trained.weights));
}

}  // namespace hpctrain::infer
