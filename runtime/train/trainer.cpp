#include "runtime/train/trainer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "runtime/train/schedule.hpp"

namespace hpctrain {
namespace {

double mean_of(double sum, double count) { return count > 0 ? sum / count : 0; }

Error divergence(int64_t step, const Outcome& outcome) {
  return {ExitCode::failure,
          fmt::format("training diverged at step {}: the {} is not finite", step,
                      std::isfinite(outcome.tally.loss) ? "gradient" : "loss"),
          "Lower optimizer.lr, add optimizer.warmup_steps or optimizer.clip_norm, or normalise the data with data.mean "
          "and data.std."};
}

}  // namespace

Trainer::Trainer(const Settings& settings, const Data& data, const Workload& workload, Engine& engine,
                 Hardware& hardware, MpiGroup& ranks, Clock::time_point started)
    : settings_(settings),
      workload_(workload),
      ranks_(ranks),
      started_(started),
      steps_per_epoch_(workload.training.steps_per_epoch()),
      last_step_(std::min(settings.train.epochs * steps_per_epoch_, settings.train.max_steps.value_or(INT64_MAX))),
      feeder_(hardware.device->make_feeder(data.largest_batch_bytes(workload.capacity))),
      training_batches_(data.train, {settings.data.shuffle, settings.train.seed, workload.capacity},
                        workload.training.passes(workload.capacity, 0, last_step_), *hardware.device, *feeder_,
                        ranks.monitor()),
      stepper_(engine, *hardware.device, *hardware.collective, ranks.monitor()) {
  if (data.validation) {
    validation_batches_.emplace(*data.validation, LoaderOptions{Shuffle::none, 0, workload.capacity},
                                workload.validation->passes(workload.capacity, 0, last_step_ / steps_per_epoch_),
                                *hardware.device, *feeder_, ranks.monitor());
  }
  if (ranks.rank() == 0) {
    reporter_.emplace(OutputFolder(settings.output.dir).metrics(), settings.output.log_every,
                      RunLength{last_step_, settings.train.epochs});
  }
}

void Trainer::run() {
  ranks_.barrier();
  while (launched_ < last_step_) {
    if (stepper_.in_flight() == Stepper::lag) collect_step();
    launch_step();
    if (validation_batches_ && launched_ % steps_per_epoch_ == 0) validate();
  }
  collect_all();
  stepper_.rethrow_fault();
  ranks_.barrier();
}

void Trainer::launch_step() {
  const Rates rates = rates_for(settings_.optimizer, launched_, learning_rate_of(launched_));
  stepper_.launch_training(training_batches_, workload_.training.share(launched_).count, rates);
  ++launched_;
}

void Trainer::collect_step() {
  const Outcome outcome = stepper_.collect();
  refuse_failure(outcome);
  if (outcome.verdict.halted) {
    drain();
    throw divergence(finished_ + 1, outcome);
  }
  const StepRecord record{finished_ + 1, finished_ / steps_per_epoch_ + 1,
                          mean_of(outcome.tally.loss, outcome.tally.divisor), learning_rate_of(finished_),
                          Seconds(outcome.finished_at - started_).count()};
  report([this, &record](Reporter& reporter) { reporter.step(record, workload_.training.batch_size(finished_)); });
  ++finished_;
}

void Trainer::collect_all() {
  while (stepper_.in_flight() > 0) collect_step();
}

void Trainer::validate() {
  collect_all();
  stepper_.launch_validation(*validation_batches_, workload_.validation->share(0).count);
  const Outcome outcome = stepper_.collect();
  refuse_failure(outcome);
  const Tally& tally = outcome.tally;
  if (!std::isfinite(tally.loss)) throw divergence(finished_, outcome);
  const ValidationRecord record{finished_,
                                finished_ / steps_per_epoch_,
                                workload_.validation->samples,
                                mean_of(tally.loss, tally.divisor),
                                settings_.train.loss.target_kind() == TargetKind::labels ? "accuracy" : "mae",
                                mean_of(tally.score, tally.scored)};
  report([&](Reporter& reporter) { reporter.validation(record); });
}

void Trainer::refuse_failure(const Outcome& outcome) {
  if (outcome.tally.failed == 0) return;
  drain();
  if (outcome.failed_here) stepper_.rethrow_fault();
  ranks_.barrier();
}

void Trainer::drain() {
  while (stepper_.in_flight() > 0) stepper_.collect();
}

void Trainer::report(const std::function<void(Reporter&)>& action) {
  try {
    if (reporter_) action(*reporter_);
  } catch (const Error&) {
    stepper_.fail(std::current_exception());
  }
}

double Trainer::learning_rate_of(int64_t step) const {
  return learning_rate(settings_.schedule, step, steps_per_epoch_, settings_.train.epochs);
}

}  // namespace hpctrain
