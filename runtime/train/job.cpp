#include "runtime/train/job.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/files/atomic_file.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/cluster/signals.hpp"
#include "runtime/preflight/seat_report.hpp"
#include "runtime/train/trainer.hpp"

namespace hpctrain {
namespace {

void stop_if_signalled(RankGroup& ranks) {
  if (!on_any_rank(ranks, stop_signalled())) return;
  log::info("stopped by a signal during start-up; run the same command to go on");
  throw FailedElsewhere(ExitCode::stopped_early);
}

// A resumed run has its older checkpoints already, and needs room only for the one that replaces them.
uint64_t room_needed(const StateLayout& state, const Settings& settings, const RunPosition& position) {
  const int64_t checkpoints = position.step > 0 ? 1 : std::min<int64_t>(settings.output.keep + 1, 3);
  return checkpoints * state.saved.bytes + 2 * state.model.bytes;
}

ExitCode announce_end(const Run& run, const RunPosition& first, const RunPosition& last, bool fresh) {
  const OutputFolder& folder = run.store.folder();
  if (!run.course.is_finished(last)) {
    const bool signalled = on_any_rank(run.ranks, stop_signalled());
    log::info(fmt::format(
        "stopped at step {} of {}, after {} steps in this attempt, {}; run the same command{} to go on", last.step,
        run.course.last_step(), last.step - first.step,
        signalled ? "on a signal" : "near runtime.time_limit or HPCTRAIN_DEADLINE", fresh ? " without --fresh" : ""));
    return ExitCode::stopped_early;
  }
  if (run.course.has_lost_patience(last)) {
    log::info(fmt::format("stopping early at step {}: no better validation {} in {}", last.step,
                          run.settings.train.best_metric, counted(last.validations_since_best, "epoch")));
  }
  if (last.best_step > 0) {
    log::info(fmt::format("the best validation {} was {:.4g}, at step {}: {}", run.settings.train.best_metric,
                          last.best_score, last.best_step, folder.best_model().string()));
  }
  log::info(fmt::format("finished in {}; the model is {}", format_duration(time_since(run.started).count()),
                        folder.model().string()));
  return ExitCode::success;
}

// One run, on hardware that has been started.
ExitCode train_on(Hardware& hardware, Settings& settings, const JobOptions& options, MpiGroup& ranks,
                  Clock::time_point started, std::optional<Seconds> time_allowed) {
  const OutputFolder folder(settings.output.dir);
  RunStore store(settings, options.fresh);
  if (!options.only_check) store.lease(*hardware.device, ranks);
  const std::optional<int64_t> earlier_micro_batch = store.find_checkpoint(settings, ranks);
  Weights init = settings.model.init && !store.resumes() ? read_weights(*settings.model.init, ranks) : Weights{};
  Setup setup(settings, init, earlier_micro_batch, hardware, ranks);
  const RunPosition first = store.load(settings, std::move(init), setup, ranks);
  // The heap would keep the pages of the weights that were just loaded.
  malloc_trim(0);
  const Course course(settings.train, setup.workload.training.steps_per_epoch(), setup.data.validation.has_value());
  if (first.step > course.last_step()) {
    log::warning(fmt::format("the run is already at step {}, past the {} asked for, so its model is that of step {}",
                             first.step, course.last_step(), first.step),
                 "For a shorter run, add --fresh or set another output.dir.");
  }
  if (course.is_finished(first) && store.has_model(ranks)) {
    log::info(fmt::format(
        "the run has already finished, at step {}; the model is {}. To train on, raise {}; to start again, add --fresh",
        first.step, folder.model().string(),
        course.has_lost_patience(first) ? "train.patience" : "train.epochs or train.max_steps"));
    return ExitCode::success;
  }
  if (first.step > 0) log::info(fmt::format("resuming after step {} of {}", first.step, course.last_step()));
  if (ranks.rank() == 0) folder.check_room(room_needed(setup.engine.plan().state, settings, first));

  stop_if_signalled(ranks);
  if (options.only_check) {
    log::info("all checks passed");
    return ExitCode::success;
  }
  setup.data.prepare_for_run(settings.data, ranks);
  if (!settings.train.deterministic) setup.engine.tune(ranks);

  // No run is moved aside until every rank is ready to train.
  stop_if_signalled(ranks);
  if (ranks.rank() == 0) {
    store.open(settings, first);
    write_file(folder.placement(), {placement_json(hardware.seating.seats(), hardware.seating.device())});
  }
  // The job scripts take this line to mean that the folder now holds this job's run.
  log::info(fmt::format("training from step {} into {}", first.step, folder.dir().string()));
  const Run run{settings, course, store, setup, hardware, ranks, started, time_allowed};
  return announce_end(run, first, Trainer(run, first).train(), options.fresh);
}

}  // namespace

ExitCode run_job(const JobOptions& options, MpiGroup& ranks, Clock::time_point started) {
  Settings settings = share_settings(options.config, ranks);
  const std::optional<Seconds> time_allowed = find_time_allowed(settings.runtime.time_limit, started);
  Findings findings;
  if (ranks.rank() == 0) findings.attempt([&] { OutputFolder(settings.output.dir).check_writable(); });
  Hardware hardware(settings, ranks, findings);
  stop_if_signalled(ranks);
  return train_on(hardware, settings, options, ranks, started, time_allowed);
}

}  // namespace hpctrain
