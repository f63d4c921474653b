#include "runtime/infer/predict.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <cstdlib>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/config/trained.hpp"
#include "io/config/values/values.hpp"
#include "io/data/index/stored_array.hpp"
#include "runtime/infer/predictor.hpp"
#include "runtime/infer/trained_model.hpp"
#include "runtime/infer/trained_weights.hpp"
#include "runtime/startup/data.hpp"
#include "runtime/startup/task_builder.hpp"

namespace hpctrain::infer {
namespace {

namespace fs = std::filesystem;

// A name that the shell has expanded stands for itself, even if it looks like a glob.
std::vector<std::string> find_inputs(const std::vector<std::string>& given) {
  const char* const home = std::getenv("HOME");
  std::vector<std::string> patterns;
  for (const std::string& input : given) {
    std::error_code unreadable;
    if (fs::exists(input, unreadable)) {
      patterns.push_back(config::as_pattern(input));
    } else {
      patterns.push_back(input.starts_with("~/") && home ? config::as_pattern(home) + input.substr(1) : input);
    }
  }
  std::vector<std::string> files = data::expand_patterns(patterns, "--input");
  for (std::string& file : files) file = fs::absolute(file);
  return files;
}

void refuse_to_replace(const fs::path& output, const std::vector<std::string>& files, const char* role) {
  std::error_code absent;
  if (!fs::exists(output, absent)) return;
  for (const std::string& file : files) {
    if (!fs::equivalent(file, output, absent)) continue;
    throw Error(ExitCode::usage, fmt::format("--output {} would replace {}, {}", output.string(), file, role),
                "Write the predictions to another file, which --input does not match.");
  }
}

// Rank 0 finds the files, since a relative path may mean something else on another host.
std::vector<std::string> share_inputs(const PredictOptions& options, RankGroup& ranks) {
  std::vector<std::string> files;
  if (ranks.rank() == 0) {
    files = find_inputs(options.inputs);
    refuse_to_replace(options.output, files, "which is one of the inputs");
  }
  MessageWriter message;
  message(files);
  MessageReader{ranks.broadcast(message.bytes())}(files);
  for (std::string& file : files) file = config::as_pattern(file);
  return files;
}

void set_rollout(int64_t steps, config::Settings& settings) {
  config::DataSettings& data = settings.data;
  const char* obstacle = data.forecast.lead == 0                        ? "the model has no data.lead"
                         : settings.train.loss.takes_logits()           ? "the model gives classes"
                         : steps == 1                                   ? nullptr
                         : data.has_patches()                           ? "it does not go with data.patch"
                         : data.normalize == config::Normalize::samples ? "it does not go with data.normalize = samples"
                                                                        : nullptr;
  if (obstacle) {
    throw Error(ExitCode::usage, fmt::format("--rollout feeds a forecast back into the model, but {}", obstacle),
                data.has_patches() ? "Add --set data.patch=none to predict on whole samples." : "Take it out.");
  }
  data.forecast.rollout = steps;
}

/// A hash of all that the predictions depend on, beyond rounding. Only rank 0 has the weights' values.
uint64_t job_hash(const config::Settings& settings, const PredictOptions& options, const data::Dataset& dataset,
                  const checkpoint::Weights& weights) {
  MessageWriter facts;
  facts(std::string(HPCTRAIN_VERSION), config::describe_training(settings), options.form, options.rollout.value_or(0),
        dataset.axes().input);
  for (const auto& [key, selections] : dataset.axes().selections) {
    for (const config::SelectionAxes& axes : selections) facts(axes.letters);
  }
  for (const data::Shard& shard : dataset.input_shards())
    facts(shard.array.file, shard.array.dataset, shard.array.stamp, shard.array.sources);
  for (const NamedTensor& tensor : weights.tensors)
    facts(XXH3_64bits(tensor.values.data(), tensor.values.size() * sizeof(float)));
  return XXH3_64bits(facts.bytes().data(), facts.bytes().size());
}

// Saving costs only a sync, so it is done more often than in training.
PredictionTimes times_of(const config::Settings& settings, cluster::Clock::time_point started) {
  constexpr cluster::Seconds longest{60};
  const config::Interval& every = settings.output.checkpoint_every;
  return {started, train::find_time_allowed(settings.runtime.time_limit, started),
          every.steps == 0 ? std::min(every.time, longest) : longest};
}

/// Returns how many of the predicted values are not finite.
int64_t predict_into(const PredictOptions& options, config::Settings& settings, checkpoint::Weights weights,
                     const PredictionTimes& times, startup::Hardware& hardware, cluster::MpiGroup& ranks) {
  models::Device& device = *hardware.device;
  data::ReadingOptions reading = startup::reading_options(settings, hardware, ranks);
  reading.source = "--input";
  const data::Dataset dataset(settings.data, data::Split::validation, TargetKind::none, ranks, reading);
  log::info("inputs: " + dataset.describe());
  for (size_t shard = 0; ranks.rank() == 0 && shard < dataset.input_shards().size(); ++shard) {
    for (const data::SourceFile& source : dataset.input_shards()[shard].array.sources)
      refuse_to_replace(options.output, {source.path}, "which holds some of the inputs");
  }
  models::Task task = build_inference_task(models::Use::prediction, settings, dataset, weights, device, ranks);
  startup::attach_fields(task, dataset, settings.data);
  const Shape output = task.graph.output_shape();
  PredictionFormat format(task, dataset, settings, options.form, options.rollout.has_value());

  TrainedModel model(task, weights, dataset, settings, device, ranks);
  const uint64_t job = job_hash(settings, options, dataset, weights);
  weights = {};
  const auto inference = outputs::make_inference(dataset, model.ready());
  PredictionSink sink(options.output, format.layout(), job, inference->units(), device, ranks);
  format.set_offsets(sink.progress().offsets);
  log::info(fmt::format("predicting {} {} {}", counted(dataset.size(), "output"),
                        dataset.volumes() ? "by tiles of" : "of", to_string(output)));
  if (dataset.volumes() && inference->units() < ranks.size()) {
    log::warning(fmt::format("the inputs are only {}, so {} of the ranks are idle", counted(inference->units(), "slab"),
                             ranks.size() - inference->units()),
                 "Start fewer ranks, or predict more files in one job.");
  }
  const int64_t not_finite =
      Predictor(*inference, dataset.volumes() ? "slab" : "sample", format, sink, times, ranks).run();
  dataset.check_files(ranks);
  sink.commit();
  return not_finite;
}

}  // namespace

startup::ConfigSource without_data_files(startup::ConfigSource config) {
  config.overrides.insert(config.overrides.end(), {"data.train=unread", "data.validation=unread", "data.train_targets=",
                                                   "data.validation_targets=", "data.validation_fraction="});
  return config;
}

void predict(const PredictOptions& options, cluster::MpiGroup& ranks) {
  const cluster::Clock::time_point started = cluster::Clock::now();
  auto [settings, weights, chosen_by_file] = find_trained_weights(options.config, options.weights, false, ranks);
  if (options.rollout) set_rollout(*options.rollout, settings);
  settings.data.train.clear();
  settings.data.validation = share_inputs(options, ranks);

  if (ranks.rank() == 0) {
    refuse_to_replace(options.output, {weights.source, options.config.file}, "which the model is read from");
    predictions::PredictionFile::check_writable(options.output);
  }
  const PredictionTimes times = times_of(settings, started);
  cluster::Diagnostics diagnostics;
  startup::Hardware hardware(settings, ranks, diagnostics);
  if (const int64_t count = predict_into(options, settings, std::move(weights), times, hardware, ranks); count > 0) {
    throw Error(ExitCode::failure,
                fmt::format("the predictions in {} hold {} of NaN or infinity", options.output.string(),
                            counted(count, "value")),
                "The other values are finite. Check that those inputs are in the units of the training data.");
  }
  log::info(fmt::format("finished in {}; the predictions are in {}",
                        format_duration(cluster::time_since(started).count()), options.output.string()));
}

}  // namespace hpctrain::infer
