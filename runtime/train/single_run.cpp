#include "runtime/train/single_run.hpp"

#include <fmt/core.h>

#include <memory>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/sweep/sweep_folder.hpp"
#include "runtime/check/gpu_check.hpp"
#include "runtime/startup/startup.hpp"

namespace hpctrain::train {
namespace {

void refuse_sweeps_folder(const std::filesystem::path& dir) {
  if (!sweep::SweepFolder(dir).holds_sweep()) return;
  throw Error(ExitCode::bad_config, dir.string() + " holds a sweep, but the configuration has no [sweep]",
              "Set output.dir to another folder, or add --fresh to move the sweep aside.");
}

void announce_finished_before(const Training& training) {
  log::info(fmt::format(
      "the run has already finished, at step {}; the model is {}. To train on, raise {}; to start again, add --fresh",
      training.position().step, training.folder().model().string(),
      training.stop_criteria().has_lost_patience(training.position()) ? "train.patience"
                                                                      : "train.epochs or train.max_steps"));
}

void announce_finish(const Training& training, const config::TrainSettings& settings,
                     cluster::Clock::time_point started) {
  const output::OutputFolder& folder = training.folder();
  const checkpoint::RunPosition& last = training.position();
  if (training.stop_criteria().has_lost_patience(last)) {
    log::info(fmt::format("stopping early at step {}: no better validation {} in {}", last.step, settings.best_metric,
                          counted(last.validations_since_best, "epoch")));
  }
  if (std::error_code unreadable; last.best_step > 0) {
    log::info(fmt::format("the best validation {} was {:.4g}, at step {}{}", settings.best_metric, last.best_score,
                          last.best_step,
                          std::filesystem::exists(folder.best_model(), unreadable) ? ": " + folder.best_model().string()
                                                                                   : ", but its weights are gone"));
  }
  log::info("the report is " + folder.report().string());
  log::info(fmt::format("finished in {}; the model is {}", format_duration(cluster::time_since(started).count()),
                        folder.model().string()));
}

}  // namespace

ExitCode train_single_run(config::Settings& settings, const RunOptions& run_options, cluster::MpiGroup& ranks,
                          cluster::Diagnostics& diagnostics) {
  if (ranks.rank() == 0 && !run_options.fresh) diagnostics.attempt([&] { refuse_sweeps_folder(settings.output.dir); });
  startup::Hardware hardware(settings, ranks, diagnostics);
  startup::stop_if_signalled(ranks);
  telemetry::TimeSpent spent;
  auto run = std::make_unique<Training>(settings, run_options, hardware, ranks, spent);
  Training& training = *run;
  if (training.is_done()) {
    announce_finished_before(training);
    if (!run_options.only_check) return ExitCode::success;
  }
  startup::stop_if_signalled(ranks);
  if (run_options.only_check) {
    check::GpuCheck gpus(hardware, ranks);
    gpus.take_step(settings, training.setup());
    run.reset();
    log::info(gpus.run() ? "all checks passed" : "all checks passed, but for what was left out");
    return ExitCode::success;
  }
  training.prepare();
  // No run is moved aside until every rank is ready to train.
  startup::stop_if_signalled(ranks);
  const int64_t first_step = training.position().step;
  const output::Ending ending = training.train();
  if (ending == output::Ending::finished) {
    announce_finish(training, settings.train, run_options.started);
    return ExitCode::success;
  }
  const int64_t step = training.position().step;
  log::info(fmt::format("stopped at step {} of {}, after {} steps in this attempt, {}; run the same command{} to go on",
                        step, training.stop_criteria().last_step(), step - first_step, why_stopped(ending),
                        run_options.fresh ? " without --fresh" : ""));
  return ExitCode::stopped_early;
}

}  // namespace hpctrain::train
