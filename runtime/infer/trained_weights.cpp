#include "runtime/infer/trained_weights.hpp"

#include <fmt/core.h>

#include "core/error.hpp"
#include "core/log.hpp"
#include "io/config/config.hpp"
#include "io/config/trained.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/sweep/trial_settings.hpp"

namespace hpctrain::infer {
namespace {

namespace fs = std::filesystem;

bool names_a_file(const fs::path& choice) { return !choice.empty() && choice != "best" && choice != "last"; }

fs::path weights_of_run(const fs::path& choice, const config::Settings& settings) {
  const output::OutputFolder folder(settings.output.dir);
  std::error_code unreadable;
  const bool has_best = fs::exists(folder.best_model(), unreadable);
  // Early stopping trains on past the best model, so the last one is by design a worse one.
  const bool stops_early =
      choice.empty() && has_best && checkpoint::settings_of_run(folder.dir()).value_or(settings).train.patience;
  if (choice == "best" || stops_early) {
    if (!has_best) {
      throw Error(ExitCode::bad_data,
                  fmt::format("there is no best model: {} is missing", folder.best_model().string()),
                  "A run writes one after its first validation. Train it with validation data, or use --weights last.");
    }
    if (!folder.has_model()) log::info("the run has not finished, so this is only its best model so far");
    return folder.best_model();
  }
  if (folder.has_model()) return folder.model();
  throw Error(ExitCode::bad_data, fmt::format("there is no trained model: {} is missing", folder.model().string()),
              has_best ? fmt::format("The run has not finished. For its best model so far, {}, add --weights best.",
                                     folder.best_model().string())
                       : "Train it to the end first, set output.dir to its run's folder, or add --weights FILE.");
}

TrainedWeights read_trained(const startup::ConfigSource& source, const fs::path& choice, bool scored,
                            cluster::Monitor& monitor) {
  config::InferenceConfig config(source.file, source.overrides);
  const config::Configuration& written = config.as_written();
  monitor.set_timeout(written.settings.runtime.timeout);
  const fs::path given = names_a_file(choice) ? choice : fs::path();
  config::Settings settings =
      written.sweep ? sweep::choose_trained_trial(*written.sweep, written.settings, given) : written.settings;
  const fs::path file = given.empty() ? weights_of_run(choice, settings) : given;
  checkpoint::Weights weights = checkpoint::read_weights(file, settings.model);
  std::optional<config::TrainedSettings> trained;
  if (weights.record) {
    std::error_code elsewhere;
    trained = {weights.record->settings, weights.record->source,
               fs::equivalent(file.parent_path() / ".", settings.output.dir, elsewhere)};
  }
  return {config.settle(std::move(settings), trained, scored), std::move(weights)};
}

}  // namespace

// Only rank 0 reads the files, so that other hosts' folders and variables cannot make the ranks disagree.
TrainedWeights find_trained_weights(const startup::ConfigSource& config, const fs::path& choice, bool scored,
                                    cluster::MpiGroup& ranks) {
  cluster::check_world_size(ranks.size());
  TrainedWeights trained = ranks.rank() == 0 ? read_trained(config, choice, scored, ranks.monitor()) : TrainedWeights{};
  trained.settings =
      config::deserialize_settings(ranks.broadcast(ranks.rank() == 0 ? config::serialize(trained.settings) : ""));
  ranks.monitor().set_timeout(trained.settings.runtime.timeout);
  trained.weights = checkpoint::share_weights(std::move(trained.weights), ranks);
  if (trained.weights.record) trained.settings.data.trained_axes = trained.weights.record->axes;
  trained.chosen_by_file = names_a_file(choice);
  return trained;
}

}  // namespace hpctrain::infer
