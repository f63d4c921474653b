#include "runtime/infer/evaluate.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/cluster/signals.hpp"
#include "runtime/infer/trained_model.hpp"
#include "runtime/infer/trained_weights.hpp"
#include "runtime/startup/data.hpp"
#include "runtime/startup/futile_training.hpp"
#include "runtime/startup/held_out.hpp"
#include "runtime/startup/task_builder.hpp"
#include "runtime/validation/validator.hpp"

namespace hpctrain::infer {
namespace {

/// Files that --set names take the place of all the configuration's validation data.
startup::ConfigSource with_test_set_alone(startup::ConfigSource config) {
  const auto names_files = [](const std::string& assignment) {
    const std::vector<std::string> sides = split(assignment, '=');
    return sides.size() > 1 && lower_case(sides[0]) == "data.validation" && !sides[1].empty();
  };
  if (std::ranges::any_of(config.overrides, names_files))
    config.overrides.insert(config.overrides.begin(), {"data.validation_fraction=", "data.validation_targets="});
  return config;
}

// Drops the training files, which then need not exist, unless some of their rows are the validation data.
void keep_to_validation(config::DataSettings& data, const startup::ConfigSource& config) {
  if (!data.has_validation()) {
    throw Error(ExitCode::bad_config, config.file.string() + " has no validation data to evaluate on",
                "Name some, as with --set data.validation=GLOB.");
  }
  if (data.validation_fraction) return;
  data.train.clear();
  data.train_targets.clear();
}

void run_rounds(validation::Validator& validator, train::Stepper& stepper, cluster::MpiGroup& ranks) {
  do {
    const train::Outcome outcome = validator.run_round(stepper, {.stop = cluster::stop_signalled() ? 1.0 : 0.0});
    if (outcome.failed_here) stepper.rethrow_fault();
    if (outcome.step_statistics.failed > 0) ranks.barrier();
    if (train::is_cast(outcome.step_statistics.votes.stop)) {
      log::info("stopped by a signal");
      throw cluster::FailedElsewhere(ExitCode::stopped_early);
    }
  } while (!validator.is_complete());
}

output::ValidationScores validate(config::Settings& settings, checkpoint::Weights weights, startup::Hardware& hardware,
                                  cluster::MpiGroup& ranks) {
  models::Device& device = *hardware.device;
  data::ReadingOptions reading = startup::reading_options(settings, hardware, ranks);
  reading.may_map = false;
  data::Dataset dataset(settings.data, data::Split::validation, data::TargetRules(settings.train.loss), ranks, reading);
  log::info("validation data: " + dataset.describe());
  if (settings.data.validation_fraction && weights.record)
    startup::refuse_shifted_split(*weights.record, settings, dataset, ranks);
  startup::resolve_classes(settings, dataset, nullptr, ranks);
  models::Task task = build_inference_task(models::Use::evaluation, settings, dataset, weights, device, ranks);
  startup::refuse_single_class(task);
  dataset.match_targets(task.graph.output_shape(), ranks, startup::head_shapes(task.graph));
  startup::attach_fields(task, dataset, settings.data);

  TrainedModel model(task, weights, dataset, settings, device, ranks);
  const auto validator = validation::make_validator(dataset, model.ready(), validation::WithSlices::no, ranks);
  train::Stepper stepper(model.ready().engine, device, *hardware.collective, ranks.monitor());
  stepper.guard([&] { run_rounds(*validator, stepper, ranks); });
  dataset.check_files(ranks);
  if (!validator->counted_any()) throw validation::nothing_to_validate();
  output::ValidationScores scores = validator->scores();
  if (std::isfinite(scores.loss())) return scores;
  throw Error(ExitCode::failure, fmt::format("the validation loss of {} is not finite", weights.source),
              "Check that data.scale, data.mean and data.std are those that the model was trained with.");
}

}  // namespace

std::string evaluate(const EvaluateOptions& options, cluster::MpiGroup& ranks) {
  auto [settings, weights, chosen_by_file] =
      find_trained_weights(with_test_set_alone(options.config), options.weights, true, ranks);
  keep_to_validation(settings.data, options.config);
  std::optional<output::StepNumbers> after;
  if (ranks.rank() == 0 && !chosen_by_file) {
    const output::OutputFolder folder(settings.output.dir);
    if (weights.record) after = weights.record->saved_after;
    if (!after && weights.source == folder.model()) after = output::last_logged_step(folder.metrics());
  }
  cluster::Diagnostics diagnostics;
  startup::Hardware hardware(settings, ranks, diagnostics);
  return output::validation_json(after, validate(settings, std::move(weights), hardware, ranks)) + '\n';
}

}  // namespace hpctrain::infer
