#include "runtime/infer/predict.hpp"

#include <fmt/core.h>

#include <cstdlib>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/config/values/values.hpp"
#include "io/data/index/stored_array.hpp"
#include "runtime/infer/predictor.hpp"
#include "runtime/infer/trained_weights.hpp"
#include "runtime/startup/data.hpp"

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

predictions::PredictionSources sources_of(const data::Dataset& dataset) {
  predictions::PredictionSources sources;
  for (const data::Shard& shard : dataset.input_shards()) sources.push_back({shard.array.file, shard.rows()});
  return sources;
}

/// Returns how many of the predicted values are not finite.
int64_t predict_into(const fs::path& file, config::Settings& settings, checkpoint::Weights weights,
                     startup::Hardware& hardware, cluster::MpiGroup& ranks) {
  models::Device& device = *hardware.device;
  data::ReadingOptions reading = startup::reading_options(settings, hardware, ranks);
  reading.source = "--input";
  const data::Dataset dataset(settings.data, data::Split::validation, TargetKind::none, ranks, reading);
  log::info("inputs: " + dataset.describe());
  for (size_t shard = 0; ranks.rank() == 0 && shard < dataset.input_shards().size(); ++shard) {
    for (const data::SourceFile& source : dataset.input_shards()[shard].array.sources)
      refuse_to_replace(file, {source.path}, "which holds some of the inputs");
  }
  const models::Task task = build_inference_task(models::Use::prediction, settings, dataset, weights, device, ranks);
  const Shape& output = task.graph.output_shape();
  predictions::PredictionRows rows(output, task.precision, settings.data.target_mean, settings.data.target_std);

  const auto partitioner = [&](int64_t /*capacity*/) {
    return partition_predictions(dataset.size(), ranks.rank(), ranks.size());
  };
  TrainedModel model(task, weights, dataset, partitioner, settings.train, device, ranks);
  weights = {};
  PredictionSink sink(file, sources_of(dataset), output, device, ranks);
  log::info(fmt::format("predicting {} of {}", counted(dataset.size(), "output"), to_string(output)));
  const int64_t not_finite = Predictor(dataset, model, std::move(rows), sink, device, ranks).run();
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
  settings.data.train.clear();
  settings.data.validation = share_inputs(options, ranks);

  if (ranks.rank() == 0) {
    refuse_to_replace(options.output, {weights.source, options.config.file}, "which the model is read from");
    predictions::PredictionFile::check_writable(options.output);
  }
  cluster::Diagnostics diagnostics;
  startup::Hardware hardware(settings, ranks, diagnostics);
  if (const int64_t count = predict_into(options.output, settings, std::move(weights), hardware, ranks); count > 0) {
    throw Error(ExitCode::failure,
                fmt::format("the predictions in {} hold {} of NaN or infinity", options.output.string(),
                            counted(count, "value")),
                "The other values are finite. Check that those inputs are in the units of the training data.");
  }
  log::info(fmt::format("finished in {}; the predictions are in {}",
                        format_duration(cluster::time_since(started).count()), options.output.string()));
}

}  // namespace hpctrain::infer
