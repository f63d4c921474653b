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

Trainer::Trainer(const Settings& settings, Setup& setup, Hardware& hardware, MpiGroup& ranks, Clock::time_point started)
    : settings_(settings),
      workload_(setup.workload),
      ranks_(ranks),
      started_(started),
      steps_per_epoch_(workload_.training.steps_per_epoch()),
      last_step_(std::min(settings.train.epochs * steps_per_epoch_, settings.train.max_steps.value_or(INT64_MAX))),
      feeder_(hardware.device->make_feeder(setup.data.largest_batch_bytes(workload_.capacity))),
      training_batches_(setup.data.train, {settings.data.shuffle, settings.train.seed, workload_.capacity},
                        workload_.training.passes(workload_.capacity, 0, last_step_), *hardware.device, *feeder_,
                        ranks.monitor()),
      stepper_(setup.engine, *hardware.device, *hardware.collective, ranks.monitor()),
      health_(hardware.seating, ranks) {
  if (setup.data.validation) {
    validation_batches_.emplace(*setup.data.validation, LoaderOptions{Shuffle::none, 0, workload_.capacity},
                                workload_.validation->passes(workload_.capacity, 0, last_step_ / steps_per_epoch_),
                                *hardware.device, *feeder_, ranks.monitor());
  }
  if (ranks.rank() == 0) {
    reporter_.emplace(OutputFolder(settings.output.dir).metrics(), settings.output.log_every,
                      RunLength{last_step_, settings.train.epochs}, hardware.seating.seats());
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
  Votes votes;
  votes.survey = health_.calls_survey() || launched_ + 1 == last_step_ ? 1 : 0;
  stepper_.launch_training(training_batches_, workload_.training.share(launched_).count, rates, votes);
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
  report([&](Reporter& reporter) { reporter.step(record, workload_.training.batch_size(finished_), outcome.time); });
  if ((finished_ + 1) % steps_per_epoch_ == 0) report([&](Reporter& reporter) { reporter.epoch(record.epoch); });
  health_.add_step(outcome.time, workload_.training.share(finished_).count);
  ++finished_;
  if (outcome.tally.votes.survey > 0) survey();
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

void Trainer::survey() {
  const auto usages = health_.survey();
  report([&](Reporter& reporter) { reporter.gpus(finished_, usages); });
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

double Trainer::learning_rate_of(int64_t step) const {
  return learning_rate(settings_.schedule, step, steps_per_epoch_, settings_.train.epochs);
}

}  // namespace hpctrain
