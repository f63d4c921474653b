#include "runtime/sweep/sweep.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/sweep/leaderboard.hpp"
#include "io/sweep/sweep_table.hpp"
#include "runtime/startup/startup.hpp"
#include "runtime/sweep/groups.hpp"
#include "runtime/sweep/sweep_store.hpp"
#include "runtime/sweep/trial_runner.hpp"

namespace hpctrain::sweep {
namespace {

constexpr size_t most_trials_logged = 50;
constexpr int64_t most_trials_checked = 64;

/// This rank's group, and its index among the job's groups.
struct GroupPlace {
  std::vector<int> members;
  int64_t number = 0;
  int64_t groups = 0;
};

GroupPlace find_group(cluster::MpiGroup& job, int64_t size) {
  const auto groups = form_groups(cluster::gather_values(job, job.neighbours().front()), size);
  const auto mine =
      std::ranges::find_if(groups, [&](const auto& ranks) { return std::ranges::binary_search(ranks, job.rank()); });
  return {*mine, mine - groups.begin(), std::ssize(groups)};
}

/// Every rank holds the sweep's state, and takes the same decisions from it.
class Sweep {
 public:
  Sweep(const config::SweepConfig& config, const config::Settings& first, const train::RunOptions& run_options,
        cluster::MpiGroup& job, cluster::Diagnostics& diagnostics)
      : config_(config),
        run_options_(run_options),
        job_(job),
        place_(find_group(job, config.search.ranks_per_trial)),
        group_(job, place_.members),
        hardware_(first, job, group_, diagnostics),
        store_(config, first, job) {}

  ExitCode run() {
    startup::stop_if_signalled(job_);
    if (!run_options_.only_check) store_.lease(*hardware_.device);
    state_ = store_.load(run_options_.fresh);
    describe();
    // --check does not move old files aside, so its trials must ignore those that the real job would move.
    train::RunOptions for_trials = run_options_;
    for_trials.fresh = run_options_.only_check && !store_.resumes();
    for_trials.micro_batch_follows_ranks = state_.micro_batch_follows_ranks;
    TrialRunner runner(config_, SweepFolder(store_.folder().dir()), for_trials, hardware_, group_);
    if (!next_round(state_)) {
      log::info("the sweep has already finished. To try more, raise sweep.trials; to start again, add --fresh");
      if (!run_options_.only_check) republish();
    } else if (run_options_.only_check) {
      check(runner);
      return ExitCode::success;
    } else if (train(runner) != output::Ending::finished) {
      announce_stop();
      return ExitCode::stopped_early;
    }
    announce_ranking();
    return ExitCode::success;
  }

 private:
  void describe() const {
    std::string line =
        fmt::format("a sweep of {} by validation {}, on {} of {}", counted(std::ssize(state_.trials), "trial"),
                    state_.metric, counted(place_.groups, "group"), counted(group_.size(), "rank"));
    if (rungs() > 1) {
      std::vector<std::string> epochs;
      const int64_t longest = std::ranges::max_element(state_.trials, {}, &Trial::epochs)->epochs;
      for (const int64_t epoch : rung_epochs(state_, longest)) epochs.push_back(std::to_string(epoch));
      line += fmt::format("; the best 1/{} go on at each rung, after epochs {}", *state_.halving, join(epochs, ", "));
    }
    log::info(line);
    warn_of_clashes();
    if (std::ssize(state_.trials) < place_.groups) {
      log::warning(fmt::format("{} will have no trial", counted(place_.groups - std::ssize(state_.trials), "group")),
                   "Ask for fewer ranks, or raise sweep.ranks_per_trial.");
    }
  }

  void warn_of_clashes() const {
    const auto clashes = [](const config::TrialConfig& trial) { return trial.settings.empty(); };
    const auto first = std::ranges::find_if(config_.trials, clashes);
    if (first == config_.trials.end()) return;
    log::warning(fmt::format("the values of {} do not go together, as in trial {}: {}",
                             counted(std::ranges::count_if(config_.trials, clashes), "trial"),
                             first - config_.trials.begin(), first->conflict),
                 "The sweep goes on, and lists such trials as unfit.");
  }

  void check(TrialRunner& runner) {
    Round round = *next_round(state_);
    std::erase_if(round.trials, [&](int64_t trial) { return has_reached(state_.trials[trial].record, round.rung); });
    const int64_t waiting = std::ssize(round.trials);
    round.trials.resize(std::min(waiting, most_trials_checked));
    run_round(round, runner);
    throw_if_fatal();
    const auto is_unfit = [&](int64_t trial) { return state_.trials[trial].record.fault != TrialFault::none; };
    const int64_t unfit = std::ranges::count_if(round.trials, is_unfit);
    if (unfit == std::ssize(round.trials) && !store_.resumes()) throw all_failed();
    if (unfit > 0)
      log::warning(fmt::format("{} would not fit", counted(unfit, "trial")), "The sweep would go on without them.");
    log::info(
        fmt::format("all checks passed{}{}",
                    waiting > most_trials_checked ? fmt::format(", of the next {} trials", most_trials_checked) : "",
                    total_.left_out_a_check ? ", but for what was left out" : ""));
  }

  output::Ending train(TrialRunner& runner) {
    startup::stop_if_signalled(job_);
    store_.open(state_, hardware_, group_.rank() == 0);
    job_.monitor().spread_stop_signals();
    telemetry::AttemptLog attempt(store_.folder(), {}, hardware_.job_placement.rank_placements(), job_);
    for (auto round = next_round(state_); round && total_.stop == output::Ending::none; round = next_round(state_)) {
      // No group may start if rank 0 could not write, as it would then have to be aborted.
      job_.barrier();
      // The job scripts take this line to mean that the folder now holds this job's sweep.
      log::info(fmt::format("training from rung {} of {}, with {}, into {}", round->rung + 1, rungs(),
                            counted(std::ssize(round->trials), "trial"), store_.folder().dir().string()));
      run_round(*round, runner);
      telemetry::TimeSpent spent = runner.spent();
      spent.steps.communication += idle_;
      attempt.gather(spent);
      if (total_.stop == output::Ending::failed) break;
      store_.publish(state_);
      attempt.write();
    }
    if (total_.stop == output::Ending::failed && total_.fatal.code != ExitCode::cannot_write)
      attempt.close(output::Ending::failed, total_.fatal.problem);
    job_.barrier();
    throw_if_fatal();
    const output::Ending ending = next_round(state_) ? total_.stop : output::Ending::finished;
    attempt.close(ending);
    return ending;
  }

  /// Trials go to the groups round-robin. Those already at the rung keep their slots, so that a resumed sweep assigns
  /// the rest as it would have.
  void run_round(const Round& round, TrialRunner& runner) {
    std::vector<int64_t> mine;
    for (int64_t turn = place_.number; turn < std::ssize(round.trials); turn += place_.groups) {
      if (!has_reached(state_.trials[round.trials[turn]].record, round.rung)) mine.push_back(round.trials[turn]);
    }
    const GroupReport report = runner.run(state_, mine, round.rung);
    MessageWriter writer;
    if (group_.rank() == 0) writer(report);
    const auto idle_since = cluster::Clock::now();
    for (const std::string& bytes : job_.all_gather(writer.bytes())) {
      if (!bytes.empty()) merge_report(bytes);
    }
    idle_ += cluster::time_since(idle_since);
  }

  void merge_report(const std::string& bytes) {
    GroupReport report;
    MessageReader{bytes}(report);
    for (size_t index = 0; index < report.trials.size(); ++index)
      state_.trials[report.trials[index]].record = std::move(report.records[index]);
    total_.steps += report.steps;
    total_.left_out_a_check |= report.left_out_a_check;
    if (total_.first_unfit.problem.empty()) total_.first_unfit = report.first_unfit;
    if (total_.stop == output::Ending::failed || report.stop == output::Ending::none) return;
    total_.stop = report.stop;
    total_.fatal = report.fatal;
  }

  void throw_if_fatal() const {
    if (total_.stop == output::Ending::failed)
      throw Error(total_.fatal.code, total_.fatal.problem, total_.fatal.advice);
  }

  /// Writes the results again, in case the last job was killed just before it did.
  void republish() const {
    store_.tidy();
    store_.publish(state_);
    if (job_.rank() == 0) telemetry::try_to_write_report(store_.folder());
  }

  void announce_stop() {
    job_.barrier();
    log::info(fmt::format(
        "the sweep stopped at rung {} of {}, after {} steps in this attempt, {}; run the same command{} to go on",
        next_round(state_)->rung + 1, rungs(), total_.steps, train::why_stopped(total_.stop),
        run_options_.fresh ? " without --fresh" : ""));
  }

  void announce_ranking() {
    log::info(fmt::format("the trials, by validation {}:{}", state_.metric, sweep_table(state_, most_trials_logged)));
    job_.barrier();
    const LeaderboardEntry best = rank_trials(state_).front();
    if (!best.result) throw all_failed();
    const output::OutputFolder& folder = store_.folder();
    log::info(fmt::format("the best is trial {}, with {}: {}", best.trial,
                          describe_values(state_.keys, state_.trials[best.trial].values),
                          folder.best_config().string()));
    log::info(fmt::format("finished in {}; the table is {}, and the report {}",
                          format_duration(cluster::time_since(run_options_.started).count()),
                          folder.sweep_table().string(), folder.report().string()));
  }

  Error all_failed() const {
    const auto diverged =
        std::ranges::count(state_.trials, TrialFault::diverged, [](const Trial& trial) { return trial.record.fault; });
    const cluster::Diagnostic& unfit = total_.first_unfit;
    if (diverged == 0 && !unfit.problem.empty()) return {unfit.code, "no trial fits: " + unfit.problem, unfit.advice};
    return {ExitCode::failure,
            fmt::format("no trial came to an end: {} of {} diverged", diverged, state_.trials.size()),
            "Sweep lower values of optimizer.lr, or normalise the data with data.mean and data.std. Then start again "
            "with --fresh."};
  }

  int64_t rungs() const { return std::ssize(rung_epochs(state_, 1)); }

  const config::SweepConfig& config_;
  const train::RunOptions& run_options_;
  cluster::MpiGroup& job_;
  GroupPlace place_;
  cluster::MpiGroup group_;
  startup::Hardware hardware_;
  SweepStore store_;
  SweepState state_;
  GroupReport total_;        ///< of all groups in this attempt, without the records
  cluster::Seconds idle_{};  ///< spent waiting for other groups at the rungs
};

}  // namespace

ExitCode train_sweep(const config::SweepConfig& config, const config::Settings& first,
                     const train::RunOptions& run_options, cluster::MpiGroup& job, cluster::Diagnostics& diagnostics) {
  return Sweep(config, first, run_options, job, diagnostics).run();
}

}  // namespace hpctrain::sweep
