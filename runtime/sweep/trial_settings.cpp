#include "runtime/sweep/trial_settings.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/log.hpp"
#include "io/config/config.hpp"
#include "io/output/output_folder.hpp"
#include "io/sweep/leaderboard.hpp"
#include "io/sweep/sweep_folder.hpp"

namespace hpctrain::sweep {
namespace {

namespace fs = std::filesystem;

std::optional<int64_t> trial_that_trained(const fs::path& weights, const SweepFolder& folder,
                                          const SweepState& stored) {
  const fs::path holder = weights.parent_path() / ".";
  for (int64_t trial = 0; !weights.empty() && trial < std::ssize(stored.trials); ++trial) {
    std::error_code missing;
    if (fs::equivalent(holder, folder.trial(trial), missing)) return trial;
  }
  return std::nullopt;
}

std::optional<int64_t> best_trial(const SweepState& stored) {
  const LeaderboardEntry best = rank_trials(stored).front();
  return !next_round(stored) && best.result ? std::optional(best.trial) : std::nullopt;
}

/// A key that --set has pinned has one value, and so does not tell the trials apart; but it may change their numbers.
const config::TrialConfig* find_alike(const config::SweepConfig& sweep, const SweepState& stored, int64_t trial) {
  std::vector<const config::TrialConfig*> alike;
  for (const config::TrialConfig& config : sweep.trials) alike.push_back(&config);
  for (size_t key = 0; key < sweep.keys.size(); ++key) {
    const auto is_as_first = [&](const config::TrialConfig& config) {
      return config.values[key] == sweep.trials[0].values[key];
    };
    if (std::ranges::all_of(sweep.trials, is_as_first)) continue;
    const size_t column = std::ranges::find(stored.keys, sweep.keys[key]) - stored.keys.begin();
    if (column == stored.keys.size()) return nullptr;
    std::erase_if(alike, [&](const config::TrialConfig* config) {
      return config->values[key] != stored.trials[trial].values[column];
    });
  }
  return alike.empty() || alike[0]->settings.empty() ? nullptr : alike[0];
}

config::Settings in_folder_of(int64_t trial, const config::TrialConfig& config) {
  config::Settings settings = config::deserialize_settings(config.settings);
  settings.output.dir = SweepFolder(settings.output.dir).trial(trial);
  return settings;
}

}  // namespace

config::Settings trial_settings(const config::SweepConfig& sweep, int64_t trial) {
  config::Settings settings = in_folder_of(trial, sweep.trials[trial]);
  settings.search = sweep.search;
  return settings;
}

config::Settings choose_trained_trial(const config::SweepConfig& sweep, const config::Settings& first,
                                      const fs::path& weights) {
  const SweepFolder folder(first.output.dir);
  const std::optional<SweepState> stored = folder.read();
  std::optional<int64_t> trial = stored ? trial_that_trained(weights, folder, *stored) : std::nullopt;
  if (stored && !trial) trial = best_trial(*stored);
  if (!trial && !weights.empty()) return first;
  if (!trial) {
    throw Error(ExitCode::bad_data, "there is no trained model: no sweep has finished in " + first.output.dir.string(),
                "Run it to the end first, set output.dir to its folder, or add --weights with a file of one trial.");
  }
  const config::TrialConfig* config = find_alike(sweep, *stored, *trial);
  if (!config) {
    throw Error(ExitCode::bad_config,
                fmt::format("[sweep] no longer gives the values of trial {} in {}", *trial, first.output.dir.string()),
                fmt::format("Give {} as the configuration.",
                            output::OutputFolder(folder.trial(*trial)).resolved_config().string()));
  }
  log::info(fmt::format("using the settings of the sweep's trial {}", *trial));
  return in_folder_of(*trial, *config);
}

}  // namespace hpctrain::sweep
