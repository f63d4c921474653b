#include "runtime/sweep/trial_runner.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/sweep/leaderboard.hpp"
#include "io/sweep/sweep_table.hpp"
#include "runtime/cluster/signals.hpp"
#include "runtime/sweep/trial_settings.hpp"

namespace hpctrain::sweep {
namespace {

RungResult rung_result(const output::ValidationRecord& validation, bool finished) {
  RungResult result{validation.after.step, validation.after.epoch, finished, {}};
  for (const auto& [name, value] : validation.scores.model.metrics)
    result.metrics.push_back({std::string(name), value});
  return result;
}

void refuse_overshoot(const train::Training& training) {
  if (training.position().step <= training.stop_criteria().goal()) return;
  throw Error(ExitCode::bad_data,
              fmt::format("{} has been trained to step {}, past the rung at step {}", training.folder().dir().string(),
                          training.position().step, training.stop_criteria().goal()),
              "Move that folder away, and run the same command to have the trial trained again.");
}

/// Whether two trials read the same stored samples, and with `same_targets` also hand their losses the same targets.
bool read_alike(const SweepState& sweep, int64_t one, int64_t other, bool same_targets) {
  const std::set<std::string> after_reading{"data.scale",   "data.transform",  "data.mean",   "data.std",
                                            "data.augment", "data.shuffle",    "data.window", "data.stage_dir",
                                            "data.patches", "data.foreground", "data.overlap"};
  const std::set<std::string> of_targets{"data.target_mean", "data.target_std", "data.classes", "train.loss",
                                         "train.ignore_index"};
  for (size_t key = 0; key < sweep.keys.size(); ++key) {
    const std::string& name = sweep.keys[key];
    const bool matters =
        of_targets.contains(name) ? same_targets : name.starts_with("data.") && !after_reading.contains(name);
    if (matters && sweep.trials[one].values[key] != sweep.trials[other].values[key]) return false;
  }
  return true;
}

/// Returns the last trial that has been validated on the same samples.
std::optional<int64_t> trial_with_same_data(const SweepState& sweep, int64_t trial) {
  for (int64_t other = std::ssize(sweep.trials); other-- > 0;) {
    if (other != trial && !sweep.trials[other].record.data.empty() && read_alike(sweep, trial, other, true))
      return other;
  }
  return std::nullopt;
}

Error other_data(int64_t trial) {
  return {ExitCode::bad_config, fmt::format("the data is not that which trial {} was trained and validated on", trial),
          "Restore data.train and data.validation, or add --fresh to start the sweep again."};
}

/// A checkpoint guards only its own trial's training data, but all trials must be trained and validated on the same.
void refuse_other_data(const SweepState& sweep, int64_t trial, const std::string& data) {
  for (int64_t other = 0; other < std::ssize(sweep.trials); ++other) {
    const std::string& earlier = sweep.trials[other].record.data;
    if (earlier.empty() || earlier == data || !read_alike(sweep, trial, other, false)) continue;
    throw other_data(other);
  }
}

}  // namespace

struct TrialRunner::Failure {
  TrialFault kind = TrialFault::none;  ///< none for one that ends the sweep
  cluster::Diagnostic fault;
};

GroupReport TrialRunner::run(const SweepState& sweep, const std::vector<int64_t>& trials, int64_t rung) {
  const cluster::Monitor::Scope scope(group_.monitor(), group_.members());
  for (const int64_t trial : trials) {
    if (report_.stop != output::Ending::none || must_stop()) break;
    run_trial(sweep, trial, rung);
  }
  if (run_options_.only_check) borrow_trial_to_check_gpus(sweep, trials, rung);
  return std::exchange(report_, {});
}

void TrialRunner::borrow_trial_to_check_gpus(const SweepState& sweep, const std::vector<int64_t>& own, int64_t rung) {
  constexpr int64_t most_tries = 8;
  for (int64_t trial = 0, tries = 0; trial < std::ssize(sweep.trials) && tries < most_tries; ++trial) {
    if (!gpu_check_.lacks_a_model() || report_.stop != output::Ending::none) return;
    const TrialRecord& record = sweep.trials[trial].record;
    if (std::ranges::count(own, trial) > 0 || record.fault != TrialFault::none || std::ssize(record.results) != rung)
      continue;
    run_trial(sweep, trial, rung);
    ++tries;
  }
}

bool TrialRunner::must_stop() {
  const bool too_late = train::TimeBudget(run_options_.time_allowed, 0)
                            .is_nearly_spent(cluster::time_since(run_options_.started) + longest_start_up_);
  if (cluster::on_any_rank(group_, too_late && !run_options_.only_check)) report_.stop = output::Ending::time_limit;
  if (cluster::on_any_rank(group_, cluster::stop_signalled())) report_.stop = output::Ending::signal;
  return report_.stop != output::Ending::none;
}

void TrialRunner::run_trial(const SweepState& sweep, int64_t trial, int64_t rung) {
  std::optional<log::RunLabel> run_label;
  if (group_.rank() == 0) run_label.emplace(fmt::format("trial {}", trial));
  TrialRecord record = sweep.trials[trial].record;
  telemetry::TimeSpent spent;
  const std::optional<Failure> failure = attempt([&] {
    advance(sweep, trial, rung, record, spent);
    if (run_options_.only_check && !gpu_check_.run()) report_.left_out_a_check = true;
  });
  spent_ += spent;
  if (failure && failure->kind == TrialFault::none) return end_sweep(trial, failure->fault);
  if (failure) {
    record.fault = failure->kind;
    record.problem = failure->fault.problem;
    log::info(failure->kind == TrialFault::unfit ? "does not fit: " + record.problem : record.problem);
    if (failure->kind == TrialFault::unfit && report_.first_unfit.problem.empty()) report_.first_unfit = failure->fault;
  }
  if (record == sweep.trials[trial].record) return;
  const std::optional<Failure> unwritten = attempt([&] {
    if (group_.rank() == 0 && !run_options_.only_check) folder_.write(trial, record);
  });
  if (unwritten) return end_sweep(trial, unwritten->fault);
  report_.trials.push_back(trial);
  report_.records.push_back(std::move(record));
}

void TrialRunner::advance(const SweepState& sweep, int64_t trial, int64_t rung, TrialRecord& record,
                          telemetry::TimeSpent& spent) {
  const auto began = cluster::Clock::now();
  train::RunOptions run_options = run_options_;
  run_options.pause_epoch = rung_epochs(sweep, sweep.trials[trial].epochs)[rung];
  announce(trial, *run_options.pause_epoch);
  config::Settings settings = trial_settings(config_, trial);
  train::Training training(settings, run_options, hardware_, group_, spent);
  refuse_other_data(sweep, trial, training.data_fingerprint());
  if (const auto other = trial_with_same_data(sweep, trial)) {
    if (!training.has_the_data_of(output::OutputFolder(folder_.trial(*other)))) throw other_data(*other);
  }
  refuse_overshoot(training);
  if (run_options.only_check) return gpu_check_.take_step(settings, training.setup());
  if (!training.is_done() && !train(training, began)) return;
  const std::optional<output::ValidationRecord> validation = training.current_validation();
  if (!validation) {
    report_.stop = training.why_unfinished();
    return;
  }
  const RungResult result = rung_result(*validation, training.stop_criteria().is_finished(training.position()));
  log::info(fmt::format("{} at step {}, with validation {} {:.4g}", result.finished ? "finished" : "paused",
                        result.step, config_.search.metric, find_metric(result, config_.search.metric).value()));
  record.results.push_back(result);
  record.data = training.data_fingerprint();
}

bool TrialRunner::train(train::Training& training, cluster::Clock::time_point began) {
  training.prepare();
  if (cluster::on_any_rank(group_, cluster::stop_signalled())) {
    report_.stop = output::Ending::signal;
    return false;
  }
  longest_start_up_ = std::max(longest_start_up_, cluster::time_since(began));
  const int64_t first_step = training.position().step;
  const output::Ending ending = training.train();
  report_.steps += training.position().step - first_step;
  if (ending == output::Ending::finished || ending == output::Ending::paused) return true;
  log::info(fmt::format("saved at step {} of {}", training.position().step, training.stop_criteria().last_step()));
  report_.stop = ending;
  return false;
}

void TrialRunner::announce(int64_t trial, int64_t epoch) const {
  std::vector<std::string> gpus;
  for (const placement::RankPlacement& rank_placement : hardware_.rank_placements) {
    if (!rank_placement.gpu_uuid.empty()) gpus.push_back(rank_placement.gpu_uuid);
  }
  std::vector<std::string> hosts;
  for (const placement::RankPlacement& rank_placement : hardware_.job_placement.rank_placements())
    hosts.push_back(rank_placement.host);
  log::info(fmt::format("{}; to epoch {} with {}{}", describe_values(config_.keys, config_.trials[trial].values), epoch,
                        cluster::name_ranks(group_.members(), hosts),
                        gpus.empty() ? "" : " (" + join(gpus, ", ") + ")"));
}

std::optional<TrialRunner::Failure> TrialRunner::attempt(const std::function<void()>& work) {
  MessageWriter mine;
  const auto report_failure = [&](TrialFault kind, const Error& fault) {
    mine(kind, cluster::Diagnostic{fault.code(), fault.what(), fault.advice()});
    if (kind == TrialFault::none) return group_.withdraw(fault);
    group_.withdraw_patiently(fault);
  };
  try {
    work();
    group_.barrier();
    return std::nullopt;
  } catch (const train::Divergence& fault) {
    report_failure(TrialFault::diverged, fault);
  } catch (const train::DoesNotFit& fault) {
    report_failure(TrialFault::unfit, fault);
  } catch (const cluster::FailedElsewhere&) {  // That rank reports it in the all-gather below.
  } catch (const std::exception&) {
    report_failure(TrialFault::none,
                   cluster::on_rank(current_fault(), group_.rank_in_job(), group_.hosts()[group_.rank()]));
  }
  std::optional<Failure> most_severe;
  for (const std::string& bytes : group_.all_gather(mine.bytes())) {
    if (bytes.empty()) continue;
    Failure theirs;
    MessageReader{bytes}(theirs.kind, theirs.fault);
    if (!most_severe || theirs.kind < most_severe->kind) most_severe = std::move(theirs);
  }
  return most_severe;
}

void TrialRunner::end_sweep(int64_t trial, const cluster::Diagnostic& fault) {
  report_.stop = output::Ending::failed;
  report_.fatal = {fault.code, fmt::format("trial {}: {}", trial, fault.problem), fault.advice};
  cluster::signal_stop();
}

}  // namespace hpctrain::sweep
