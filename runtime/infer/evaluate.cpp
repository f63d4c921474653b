#include "runtime/infer/evaluate.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/log.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/cluster/signals.hpp"
#include "runtime/infer/trained_model.hpp"
#include "runtime/train/data.hpp"
#include "runtime/train/validator.hpp"

namespace hpctrain {
namespace {

// So that the training files need not exist, unless some of their rows are the validation data.
void keep_to_validation(DataSettings& data, const ConfigSource& config) {
  if (!data.has_validation()) {
    throw Error(ExitCode::bad_config, config.file.string() + " has no validation data to evaluate on",
                "Name some, as with --set data.validation=GLOB.");
  }
  if (data.validation_fraction) return;
  data.train.clear();
  data.train_targets.clear();
}

void run_rounds(Validator& validator, Stepper& stepper, MpiGroup& ranks) {
  do {
    const Outcome outcome = validator.run_round(stepper, {.stop = stop_signalled() ? 1.0 : 0.0});
    if (outcome.failed_here) stepper.rethrow_fault();
    if (outcome.tally.failed > 0) ranks.barrier();
    if (is_cast(outcome.tally.votes.stop)) {
      log::info("stopped by a signal");
      throw FailedElsewhere(ExitCode::stopped_early);
    }
  } while (!validator.is_complete());
}

ValidationScores validate(Settings& settings, Weights weights, Hardware& hardware, MpiGroup& ranks) {
  Device& device = *hardware.device;
  ReadingOptions reading = reading_options(settings, hardware, ranks);
  reading.may_map = false;
  Dataset dataset(settings.data, Split::validation, TargetRules(settings.train.loss), ranks, reading);
  log::info("validation data: " + dataset.describe());
  const Task task = build_inference_task(Use::evaluation, settings, dataset, weights, device, ranks);
  dataset.match_targets(task.graph.output_shape(), ranks);

  const auto dealer = [&](int64_t capacity) {
    return deal_validation(dataset.size(), capacity, ranks.rank(), ranks.size());
  };
  TrainedModel model(task, weights, dataset, dealer, settings.train, device, ranks);
  Validator validator(dataset, model.deal, model.capacity, task.loss, model.engine, device, *model.feeder,
                      ranks.monitor());
  Stepper stepper(model.engine, device, *hardware.collective, ranks.monitor());
  stepper.guard([&] { run_rounds(validator, stepper, ranks); });
  const ValidationScores scores = validator.scores();
  if (std::isfinite(scores.loss)) return scores;
  throw Error(ExitCode::failure, fmt::format("the validation loss of {} is not finite", weights.source),
              "Check that data.scale, data.mean and data.std are those that the model was trained with.");
}

}  // namespace

std::string evaluate(const EvaluateOptions& options, MpiGroup& ranks) {
  Settings settings = share_trained_settings(options.config, options.weights, ranks);
  keep_to_validation(settings.data, options.config);
  Weights weights = read_trained_weights(options.weights, settings, ranks);
  std::optional<StepNumbers> after;
  if (ranks.rank() == 0 && options.weights.empty())
    after = last_logged_step(OutputFolder(settings.output.dir).metrics());
  Findings findings;
  Hardware hardware(settings, ranks, findings);
  return validation_json(after, validate(settings, std::move(weights), hardware, ranks)) + '\n';
}

}  // namespace hpctrain
