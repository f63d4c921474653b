#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/options.hpp"

// A checked configuration. Paths are absolute, and an empty optional stands for `auto` or `none`.
// The defaults and meanings are in the table of keys.

namespace hpctrain::config {

enum class Shuffle { automatic, full, none, blocks };

/// Which of netCDF's and MATLAB's metadata is honoured. `basic` is netCDF's packing, `_FillValue`, `missing_value` and
/// default fill of floats, with axes that go by the `axes` attribute or else the shape alone.
enum class Conventions { all, basic };

/// Which rows `validation_fraction` holds out.
enum class ValidationSplit { spread, tail };

/// What takes the place of missing inputs. With neither member set, they are refused.
struct Fill {
  std::vector<double> values;  ///< in stored units: one value, or one for each kept channel
  bool with_mean = false;      ///< the stored value that `scale` and `transform` turn into `mean`

  bool operator==(const Fill&) const = default;
};

/// Hashes of the values of a dimension's coordinate; zeros if they are not known.
struct CoordinateHash {
  uint64_t sorted = 0;
  uint64_t as_stored = 0;

  bool operator==(const CoordinateHash&) const = default;
};

/// How one selection was read.
struct SelectionAxes {
  std::string letters;                  ///< after indexing
  std::vector<std::string> dimensions;  ///< netCDF's name for each, or empty text
  std::vector<CoordinateHash> coordinates;
  std::string units;

  bool operator==(const SelectionAxes&) const = default;
};

/// What one selection of the targets holds, for naming its predictions and errors.
struct Variable {
  std::string name, units, long_name;
  std::string dimension;            ///< of its channels, if it has an axis of them
  std::vector<std::string> labels;  ///< one for each channel, such as its level

  bool operator==(const Variable&) const = default;
};

/// How the axes of a split's files were read.
struct DataAxes {
  std::string input;   ///< letters in stored order; empty if unknown
  std::string target;  ///< likewise
  /// netCDF's name for the dimension of each of the input's letters; empty if the files have none.
  std::vector<std::string> input_dimensions;
  std::vector<CoordinateHash> input_coordinates;  ///< of those dimensions
  std::optional<bool> from_matlab;                ///< whether the input is MATLAB's; nothing if unknown
  bool stated = false;                            ///< whether data.input_axes gave its letters
  int64_t sample_values = 0;                      ///< of the input, as stored
  // The rest is only of data that is read through selections.
  std::map<std::string, std::vector<SelectionAxes>> selections;  ///< by the key that lists them
  std::vector<Variable> variables;
  /// For each channel of a forecast's target, the kept channel of the input that it continues, or -1.
  std::vector<int64_t> continued;
  int64_t time_step = 0;  ///< of a forecast whose times are dates, in milliseconds

  bool operator==(const DataAxes&) const = default;
};

/// The random transforms of a training sample that the loader applies, in this order. A zero leaves one out.
struct Distortions {
  double rotate{};  ///< by up to this many degrees either way, in the plane of H and W
  double zoom{};    ///< by a factor within 1 ± this
  double gain{};    ///< likewise, on the normalised values
  double noise{};   ///< the standard deviation of what is added to those

  bool resamples() const { return rotate > 0 || zoom > 0; }
  bool any() const { return resamples() || gain > 0 || noise > 0; }
};

struct PatchSettings {
  std::vector<int64_t> sizes;  ///< one for each spatial axis; empty where samples are taken whole
  std::optional<int64_t> per_sample;
  double foreground{};
  double overlap{};
};

enum class Normalize { none, channels, samples };

/// Whether a list of means or deviations is the default, which `Normalize::channels` replaces.
inline bool is_neutral(const std::vector<double>& values, double neutral) {
  return values.empty() || (values.size() == 1 && values.front() == neutral);
}

inline constexpr int64_t most_rollout = 1024;

/// Which time steps make a sample.
struct Forecast {
  int64_t lead = 0;
  int64_t history = 1;
  int64_t rollout = 1;
  bool is_residual = false;

  bool has_windows() const { return lead > 0 || history > 1; }
  /// Between the steps of the input.
  int64_t stride() const { return std::max<int64_t>(lead, 1); }
};

/// LossOptions::kind and LossOptions::sum.
using LossSum = std::tuple<LossKind, std::vector<LossTerm>>;

/// A section [data.NAME].
struct DataSection {
  std::optional<std::string> input, target, input_axes, target_axes;
  std::optional<LossSum> loss;
  std::optional<Normalize> normalize;
  std::vector<int64_t> channels, classes;
  Fill fill;
  InputTransform transform{1, InputFunction::none, {0}, {1}};
  std::vector<double> target_mean{0}, target_std{1};
};

struct DataSettings {
  /// Patterns for glob(3), in which the folder that made a relative one absolute is escaped.
  std::vector<std::string> train;
  std::vector<std::string> validation;
  std::string input;
  std::string target;
  std::optional<std::string> input_axes;
  std::optional<std::string> target_axes;
  std::vector<int64_t> channels;  ///< empty for all
  InputTransform transform;
  Shuffle shuffle{};
  std::optional<int64_t> window;           ///< bytes
  std::vector<std::string> train_targets;  ///< empty where the inputs' files hold the targets
  std::vector<std::string> validation_targets;
  std::optional<double> validation_fraction;
  std::optional<std::string> validation_input;
  std::optional<std::string> validation_target;
  std::vector<double> target_mean;  ///< one value, or one for each channel
  std::vector<double> target_std;
  Fill fill;
  std::optional<std::filesystem::path> stage_dir;
  AugmentOptions augment;
  Conventions conventions{};
  std::optional<ValidationSplit> validation_split;
  /// The stored label of each class; an empty list where the labels are the class numbers.
  std::optional<std::vector<int64_t>> classes;
  Distortions distortions;
  PatchSettings patch;
  Forecast forecast;
  std::optional<std::string> weight, weight_axes;
  Normalize normalize{};
  std::vector<double> missing;  ///< stored numbers, perhaps with NaN
  std::map<std::string, DataSection> sections;
  bool has_logits = false;  ///< whether train.loss takes them, which sets this too
  /// No key sets it. Under `auto` axes, files that do not name their axes are read as the training files were.
  DataAxes trained_axes;
  /// Whether the user gave any key of the inputs' scaling, and of the targets'. If not, that of `model.init` applies.
  bool states_input_scaling = false;
  bool states_target_scaling = false;

  bool has_validation() const { return !validation.empty() || validation_fraction; }
  bool has_patches() const { return !patch.sizes.empty(); }
};

/// Returns `data` as it would be if that section's input or target were its own.
DataSettings settings_of_section(DataSettings data, const std::string& name);
/// Whether the section leaves all its scaling at the defaults, so that of `model.init` applies.
bool is_unscaled(const DataSettings& data, const std::string& name);
LossOptions loss_of_section(const DataSection& section, const LossOptions& main);

struct ModelSettings {
  std::string name;
  std::optional<int64_t> outputs;
  std::optional<std::filesystem::path> init;
  // A model called "custom" has one of these two.
  std::vector<LayerLine> layers;
  std::optional<std::filesystem::path> file;
  std::optional<std::string> graph;  ///< the digest of `file`'s graph
  BuiltInOptions options;
  /// Names of layers or tensors, perhaps with wildcards. A name also stands for all that begins with it and a dot.
  std::vector<std::string> init_skip, freeze, no_decay;

  bool is_built_in() const { return layers.empty() && !file; }
  /// Whether it is a built-in model that is known to have an output for each position, or one for each sample.
  bool is_per_position() const { return name == "unet" || (name == "vit" && options.per_position == true); }
  bool is_per_sample() const {
    return is_built_in() && name != "unet" && (name != "vit" || options.per_position == false);
  }
};

/// Whether a validation metric needs a class for each position.
inline bool is_overlap_metric(const std::string& metric) { return metric == "iou" || metric == "dice"; }

struct TrainSettings {
  int64_t epochs{};
  int64_t batch{};
  bool drop_last{};
  std::optional<int64_t> micro_batch;
  std::optional<int64_t> max_steps;
  std::optional<int64_t> patience;
  std::string best_metric;  ///< as metrics.jsonl names it
  LossOptions loss;
  std::optional<Precision> precision;
  uint64_t seed{};
  bool deterministic{};
  std::optional<bool> recompute;
  bool bf16_exchange{};  ///< gradients travel between GPUs as bf16
};

enum class DeviceKind { cpu, cuda };

struct RuntimeSettings {
  std::optional<DeviceKind> device;
  std::vector<std::string> gpus;  ///< UUIDs, or indices as nvidia-smi shows them; empty for the scheduler's
  std::optional<int64_t> threads;
  std::chrono::duration<double> timeout{};
  std::optional<std::chrono::duration<double>> time_limit;
  bool cuda_graph{};
};

/// A number of steps or, where `steps` is 0, a time.
struct Interval {
  int64_t steps{};
  std::chrono::duration<double> time{};
};

struct OutputSettings {
  std::filesystem::path dir;
  Interval log_every;
  Interval checkpoint_every;
  int64_t keep{};
};

/// The keys of [sweep] that say how to search, as against what to vary. A single run has the defaults.
struct SearchSettings {
  int64_t ranks_per_trial{};
  std::optional<int64_t> trials;
  std::string metric;  ///< as metrics.jsonl names it
  std::optional<int64_t> halving;
  int64_t min_epochs{};
};

struct Settings {
  DataSettings data;
  ModelSettings model;
  TrainSettings train;
  OptimizerOptions optimizer;
  ScheduleOptions schedule;
  RuntimeSettings runtime;
  OutputSettings output;
  SearchSettings search;
};

}  // namespace hpctrain::config
