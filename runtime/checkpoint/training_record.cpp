#include "runtime/checkpoint/training_record.hpp"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <stdexcept>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/single_rank.hpp"
#include "core/text.hpp"
#include "io/checkpoint/checkpoint.hpp"
#include "io/config/config.hpp"
#include "io/config/differences.hpp"
#include "io/config/trained.hpp"
#include "io/config/values/values.hpp"
#include "io/data/dataset.hpp"
#include "io/data/integrity/fingerprint.hpp"
#include "io/output/output_folder.hpp"

namespace hpctrain::checkpoint {
namespace {

constexpr const char* settings_key = "hpctrain.settings";
constexpr const char* training_key = "hpctrain.training";

nlohmann::json shape_to_json(const Shape& shape) {
  std::vector<int64_t> sizes = spatial_sizes(shape.extent, shape.rank);
  sizes.insert(sizes.begin(), shape.channels);
  return sizes;
}

Shape shape_from_json(const nlohmann::json& json) {
  const auto sizes = json.get<std::vector<int64_t>>();
  if (sizes.empty() || sizes.size() > 4 || std::ranges::min(sizes) < 1) throw std::invalid_argument("bad input_shape");
  Shape shape{.channels = sizes.front(), .rank = static_cast<int>(sizes.size()) - 1};
  for (int axis = 0; axis < shape.rank; ++axis) shape.extent[3 - shape.rank + axis] = sizes[1 + axis];
  return shape;
}

void add_selections(const config::DataAxes& axes, nlohmann::json& training) {
  for (const auto& [key, selections] : axes.selections) {
    for (const config::SelectionAxes& one : selections) {
      nlohmann::json hashes = nlohmann::json::array();
      for (const config::CoordinateHash& hash : one.coordinates) hashes.push_back({hash.sorted, hash.as_stored});
      training["selections"][key].push_back(
          {{"axes", one.letters}, {"dimensions", one.dimensions}, {"coordinates", hashes}, {"units", one.units}});
    }
  }
  for (const config::Variable& one : axes.variables) {
    training["variables"].push_back({{"name", one.name},
                                     {"units", one.units},
                                     {"long_name", one.long_name},
                                     {"dimension", one.dimension},
                                     {"labels", one.labels}});
  }
  if (!axes.continued.empty()) training["continued"] = axes.continued;
  if (axes.time_step > 0) training["time_step_ms"] = axes.time_step;
}

void read_selections(const nlohmann::json& training, config::DataAxes& axes) {
  const nlohmann::json selections = training.value("selections", nlohmann::json::object());
  for (const auto& [key, list] : selections.items()) {
    for (const nlohmann::json& one : list) {
      config::SelectionAxes& read = axes.selections[key].emplace_back(
          config::SelectionAxes{one.at("axes"), one.at("dimensions"), {}, one.value("units", "")});
      for (const nlohmann::json& hash : one.at("coordinates")) read.coordinates.push_back({hash.at(0), hash.at(1)});
      if (read.dimensions.size() != read.letters.size() ||
          read.letters.find_first_not_of("NTCDHW") != std::string::npos)
        throw std::invalid_argument("bad axes of a selection");
    }
  }
  for (const nlohmann::json& one : training.value("variables", nlohmann::json::array()))
    axes.variables.push_back(
        {one.at("name"), one.at("units"), one.at("long_name"), one.at("dimension"), one.at("labels")});
  axes.continued = training.value("continued", std::vector<int64_t>());
  axes.time_step = std::clamp<int64_t>(training.value("time_step_ms", int64_t{0}), 0, int64_t{1} << 48);
}

int64_t samples_in_fingerprint(const std::string& fingerprint) {
  return parse_integer(fingerprint.substr(0, fingerprint.find(' '))).value_or(0);
}

/// A run that went on has set its earlier model aside alone. Its other files are in the next `earlier-N` that has any,
/// or else still in the output folder.
std::filesystem::path folder_of_run(const std::filesystem::path& holder) {
  constexpr std::string_view prefix = "earlier-";
  const std::string name = holder.filename();
  const std::optional<int64_t> first =
      name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())) : std::nullopt;
  if (!first) return holder;
  for (int64_t number = *first;; ++number) {
    std::filesystem::path aside = holder.parent_path() / (std::string(prefix) + std::to_string(number));
    std::error_code unreadable;
    if (!std::filesystem::exists(aside, unreadable)) return holder.parent_path();
    if (std::filesystem::exists(output::OutputFolder(aside).resolved_config(), unreadable)) return aside;
  }
}

void add_checkpoints_facts(const output::OutputFolder& folder, TrainingRecord& record) try {
  const std::optional<Checkpoint> checkpoint = CheckpointFolder(folder.checkpoints()).read_newest([] {});
  if (!checkpoint) return;
  record.train_fingerprint = data::without_order(checkpoint->train_fingerprint);
  record.trained_samples = samples_in_fingerprint(checkpoint->train_fingerprint);
  if (record.settings.data.validation_fraction)
    record.held_out_samples = samples_in_fingerprint(checkpoint->validation_fingerprint);
} catch (const Error&) {  // The weights serve without their checkpoints.
}

void add_axes_of_training_files(TrainingRecord& record) try {
  config::DataSettings data = record.settings.data;
  record.axes = {data.input_axes.value_or(""), data.target_axes.value_or("")};
  data.train = {config::as_pattern(data::expand_patterns({data.train.front()}, "data.train").front())};
  SingleRank alone;
  const data::Dataset first_file(data, data::Split::train, TargetKind::none, alone);
  record.axes.input = first_file.axes().input;
  record.input = first_file.input_format().shape;
} catch (const Error&) {  // The training files need not exist any more.
}

}  // namespace

files::Metadata to_metadata(const TrainingRecord& record) {
  nlohmann::json training{{"input_axes", record.axes.input},
                          {"target_axes", record.axes.target},
                          {"input_dimensions", record.axes.input_dimensions},
                          {"fingerprint", record.train_fingerprint},
                          {"samples", record.trained_samples},
                          {"held_out", record.held_out_samples}};
  for (const config::CoordinateHash& hash : record.axes.input_coordinates)
    training["input_coordinates"].push_back({hash.sorted, hash.as_stored});
  if (record.axes.from_matlab) {
    training.update({{"from_matlab", *record.axes.from_matlab},
                     {"axes_stated", record.axes.stated},
                     {"sample_values", record.axes.sample_values}});
  }
  add_selections(record.axes, training);
  if (record.input) training["input_shape"] = shape_to_json(*record.input);
  if (record.saved_after) training.update({{"step", record.saved_after->step}, {"epoch", record.saved_after->epoch}});
  return {{settings_key, config::describe_training(record.settings)},
          {training_key, training.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)}};
}

std::optional<TrainingRecord> record_in(const files::Metadata& metadata, const std::string& source) try {
  if (!metadata.contains(settings_key)) return std::nullopt;
  const auto training = nlohmann::json::parse(metadata.at(training_key));
  TrainingRecord record{
      .settings = config::settings_from_ini(metadata.at(settings_key), source),
      .axes = {training.at("input_axes"), training.at("target_axes"), training.at("input_dimensions")},
      .train_fingerprint = training.at("fingerprint"),
      .trained_samples = training.at("samples"),
      .held_out_samples = training.at("held_out"),
      .source = source};
  for (const nlohmann::json& hash : training.value("input_coordinates", nlohmann::json::array()))
    record.axes.input_coordinates.push_back({hash.at(0), hash.at(1)});
  if (training.contains("from_matlab")) {
    record.axes.from_matlab = training["from_matlab"].get<bool>();
    record.axes.stated = training.at("axes_stated");
    record.axes.sample_values = training.at("sample_values");
  }
  read_selections(training, record.axes);
  if (training.contains("input_shape")) record.input = shape_from_json(training["input_shape"]);
  if (training.contains("step")) record.saved_after = {training["step"], training.at("epoch")};
  return record;
} catch (const std::exception& fault) {
  throw Error(ExitCode::bad_data, "cannot read the settings that " + source + " records: " + fault.what(),
              "If a later hpctrain wrote the file, use that one. Otherwise copy the file again.");
}

std::optional<config::Settings> settings_of_run(const std::filesystem::path& folder) {
  const std::filesystem::path file = output::OutputFolder(folder).resolved_config();
  std::ostringstream text;
  if (!(text << std::ifstream(file).rdbuf())) return std::nullopt;
  return config::settings_from_ini(text.str(), file.string());
}

std::optional<TrainingRecord> record_beside(const std::filesystem::path& weights, const config::ModelSettings& model) {
  std::error_code unreadable;
  const std::filesystem::path file = std::filesystem::canonical(weights, unreadable);
  const std::filesystem::path dir = folder_of_run(file.parent_path());
  std::optional<config::Settings> settings = settings_of_run(dir);
  if (!settings) return std::nullopt;
  const output::OutputFolder folder(dir);
  const bool has_a_runs_name =
      file.filename() == folder.model().filename() || file.filename() == folder.best_model().filename();
  const bool is_same_model =
      settings->model.name == model.name && config::layer_differences(settings->model.layers, model.layers).empty();
  if (!has_a_runs_name && !is_same_model) return std::nullopt;

  TrainingRecord record{.settings = std::move(*settings), .source = folder.resolved_config()};
  const log::WarningsOff not_about_this_job;
  add_checkpoints_facts(folder, record);
  add_axes_of_training_files(record);
  return record;
}

}  // namespace hpctrain::checkpoint
