#include "runtime/sweep/sweep_store.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <set>
#include <sstream>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/files/atomic_file.hpp"
#include "io/sweep/leaderboard.hpp"
#include "io/sweep/sweep_table.hpp"
#include "runtime/startup/placement_report.hpp"
#include "runtime/sweep/trial_settings.hpp"

namespace hpctrain::sweep {
namespace {

namespace fs = std::filesystem;

SweepState untried(const config::SweepConfig& config, const config::Settings& first) {
  SweepState state{config.keys, config.search.metric, config.search.halving, config.search.min_epochs,
                   config::to_ini(first)};
  for (const config::TrialConfig& trial : config.trials) {
    state.trials.push_back({trial.values, trial.epochs});
    if (trial.settings.empty()) state.trials.back().record = {{}, TrialFault::unfit, trial.conflict};
  }
  return state;
}

/// Returns an empty string if `now` continues `stored`, which it may do with more trials at the end.
std::string first_difference(const SweepState& stored, const SweepState& now) {
  const auto changed = [](const std::string& what, const std::string& was, const std::string& is) {
    return fmt::format("{} was {} and is now {}", what, was, is);
  };
  if (stored.keys != now.keys) return changed("what it varies", join(stored.keys, ", "), join(now.keys, ", "));
  if (stored.metric != now.metric) return changed("sweep.metric", stored.metric, now.metric);
  for (size_t trial = 0; trial < std::min(stored.trials.size(), now.trials.size()); ++trial) {
    for (size_t key = 0; key < now.keys.size(); ++key) {
      const std::string& was = stored.trials[trial].values[key];
      const std::string& is = now.trials[trial].values[key];
      if (was != is) return changed(fmt::format("trial {}'s {}", trial, now.keys[key]), was, is);
    }
  }
  if (stored.trials.size() > now.trials.size())
    return changed("the number of trials", std::to_string(stored.trials.size()), std::to_string(now.trials.size()));
  const bool same_rungs = stored.halving == now.halving && rung_epochs(stored, 1) == rung_epochs(now, 1);
  return same_rungs ? "" : "its rungs have changed, with sweep.halving, sweep.min_epochs or train.epochs";
}

bool is_in_sight(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

// A sweep of which no trial fitted starts anew, as whatever was wrong may have been mended.
bool has_trained(const SweepState& stored, const SweepFolder& folder) {
  for (int64_t trial = 0; trial < std::ssize(stored.trials); ++trial) {
    const TrialRecord& record = stored.trials[trial].record;
    if (!record.results.empty() || record.fault == TrialFault::diverged) return true;
    if (is_in_sight(output::OutputFolder(folder.trial(trial)).checkpoints())) return true;
  }
  return false;
}

}  // namespace

bool continue_stored_sweep(config::Configuration& config, cluster::MpiGroup& job) {
  const SweepFolder folder(config.settings.output.dir);
  const std::optional<SweepState> stored = job.rank() == 0 && folder.holds_sweep() ? folder.read() : std::nullopt;
  const std::string settings = job.broadcast(stored && has_trained(*stored, folder) ? stored->settings : "");
  if (settings.empty()) return false;
  config::keep_data_choices(config::settings_from_ini(settings), config);
  return config.settings.data.conventions == config::Conventions::basic;
}

void SweepStore::lease(ThreadStarter& threads) {
  if (job_.rank() == 0) lease_.emplace(folder_.dir(), threads, [this] { job_.note_progress(); });
}

SweepState SweepStore::load(bool fresh) {
  SweepState state = untried(config_, first_);
  MessageWriter records;
  if (job_.rank() == 0 && !fresh) {
    const std::optional<SweepState> stored = sweep_.read();
    if (!stored) refuse_single_run();
    if (stored && has_trained(*stored, sweep_)) {
      take_over(*stored, state);
      records(stored->micro_batch_follows_ranks);
      for (const Trial& trial : state.trials) records(trial.record);
    }
  }
  if (job_.rank() == 0 && records.bytes().empty()) refuse_to_move_init();
  const std::string bytes = job_.broadcast(records.bytes());
  resumes_ = !bytes.empty();
  if (!resumes_) return state;
  MessageReader reader(bytes);
  reader(state.micro_batch_follows_ranks);
  for (Trial& trial : state.trials) reader(trial.record);
  reader.expect_end();
  return state;
}

void SweepStore::take_over(const SweepState& stored, SweepState& state) const {
  if (const std::string difference = first_difference(stored, state); !difference.empty()) {
    throw Error(
        ExitCode::bad_config,
        fmt::format("the sweep in {} cannot resume with another [sweep]: {}", folder_.dir().string(), difference),
        "Put the old values back to resume it, set another output.dir, or pass --fresh to start again.");
  }
  config::check_same_sweep(config::settings_from_ini(stored.settings), first_);
  for (size_t trial = 0; trial < stored.trials.size(); ++trial) {
    if (!config_.trials[trial].settings.empty()) state.trials[trial].record = stored.trials[trial].record;
  }
}

void SweepStore::refuse_single_run() const {
  if (!folder_.has_model() && !is_in_sight(folder_.checkpoints())) return;
  throw Error(ExitCode::bad_config, folder_.dir().string() + " holds a single run, but the configuration has a [sweep]",
              "Set output.dir to another folder, or add --fresh to move that run aside.");
}

// A run has read its starting weights before it moves anything, but trials read theirs one by one.
void SweepStore::refuse_to_move_init() const {
  std::vector<fs::path> moved = sweep_.files();
  moved.insert(moved.end(), {folder_.model(), folder_.best_model()});
  std::set<fs::path> inits;
  for (const config::TrialConfig& trial : config_.trials) {
    const auto init = trial.settings.empty() ? std::nullopt : config::deserialize_settings(trial.settings).model.init;
    if (init) inits.insert(*init);
    if (std::ranges::count(config_.keys, "model.init") == 0 && !trial.settings.empty()) break;
  }
  for (const fs::path& init : inits) {
    const auto holds_it = [&](const fs::path& path) {
      std::error_code missing;
      return fs::equivalent(path, init, missing) || fs::equivalent(path, init.parent_path(), missing);
    };
    if (std::ranges::none_of(moved, holds_it)) continue;
    throw Error(ExitCode::bad_config,
                fmt::format("model.init is {}, which a new sweep in {} would move aside", init.string(),
                            folder_.dir().string()),
                "Set output.dir to another folder, or copy those weights elsewhere.");
  }
}

void SweepStore::tidy() const {
  if (job_.rank() > 0) return;
  sweep_.tidy();
  for (int64_t trial = 0; resumes_ && trial < std::ssize(config_.trials); ++trial, job_.note_progress())
    sweep_.tidy(trial);
}

void SweepStore::open(SweepState& state, const startup::Hardware& hardware, bool leads_a_group) {
  std::vector<int64_t> unfit;
  for (int64_t trial = 0; trial < std::ssize(state.trials); ++trial) {
    TrialRecord& record = state.trials[trial].record;
    if (record.fault != TrialFault::unfit) continue;
    unfit.push_back(trial);
    if (!config_.trials[trial].settings.empty()) record = {.results = record.results, .data = record.data};
  }
  tidy();
  if (job_.rank() == 0) {
    const auto aside = resumes_ ? folder_.set_aside({folder_.best_config()}) : folder_.set_run_aside(sweep_.files());
    if (aside)
      log::info((resumes_ ? "the sweep goes on; its best.ini so far is in " : "moved an earlier run's files to ") +
                aside->string());
    sweep_.write(state);
    for (const int64_t trial : unfit) {
      sweep_.write(trial, state.trials[trial].record);
      job_.note_progress();
    }
    files::write_file(folder_.resolved_config(), {config_.resolved});
    files::write_file(folder_.placement(), {startup::placement_json(hardware.job_placement.rank_placements(),
                                                                    hardware.job_placement.device())});
  }
  job_.barrier();
  cluster::Diagnostics diagnostics;
  if (leads_a_group && !is_in_sight(folder_.sweep_design())) {
    diagnostics.add(
        {ExitCode::unavailable,
         fmt::format("{} cannot see {}, though {} can", job_.hosts()[job_.rank()], folder_.dir().string(),
                     job_.hosts()[0]),
         "Each group of a sweep writes its own trials, so set output.dir to a folder that all hosts share."});
  }
  diagnostics.settle(job_);
}

void SweepStore::publish(const SweepState& state) const {
  if (job_.rank() > 0) return;
  lease_->check();
  files::write_file(folder_.sweep_table(), {sweep_csv(state)});
  const LeaderboardEntry best = rank_trials(state).front();
  if (!next_round(state) && best.result) write_best_config(best.trial);
}

// The trial's own file has what it chose for `auto`, which affects its result. But data files may have moved since.
void SweepStore::write_best_config(int64_t trial) const {
  std::ostringstream resolved;
  resolved << std::ifstream(output::OutputFolder(sweep_.trial(trial)).resolved_config()).rdbuf();
  const config::Settings now = trial_settings(config_, trial);
  config::Settings settings = resolved.str().empty() ? now : config::settings_from_ini(resolved.str());
  for (const auto files : {&config::DataSettings::train, &config::DataSettings::validation,
                           &config::DataSettings::train_targets, &config::DataSettings::validation_targets})
    settings.data.*files = now.data.*files;
  settings.model.init = now.model.init;
  settings.output.dir = now.output.dir;
  files::write_file(folder_.best_config(),
                    {fmt::format("# Trial {}, the best of its sweep.\n", trial), config::to_ini(settings)});
}

}  // namespace hpctrain::sweep
