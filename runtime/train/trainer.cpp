#include "runtime/train/trainer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/log.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/cluster/signals.hpp"
#include "runtime/telemetry/named_range.hpp"
#include "runtime/train/schedule.hpp"

namespace hpctrain::train {
namespace {

bool failed_on_data(const Stepper& stepper) try {
  stepper.rethrow_fault();
  return false;
} catch (const std::exception&) {
  return current_fault().code() == ExitCode::bad_data;
}

}  // namespace

Trainer::Trainer(const Run& run, const checkpoint::RunPosition& position, telemetry::TimeSpent& spent)
    : run_(run),
      spent_(spent),
      partition_(run.setup.workload.training),
      terms_(models::terms_of(run.setup.task)),
      position_(position),
      finished_(position.step),
      checkpointed_(position),
      budget_(run.time_allowed, run.setup.engine.plan().state.saved.bytes),
      feeder_(run.hardware.device->make_feeder(run.setup.task.batch_bytes(run.setup.workload.capacity))),
      training_batches_(run.setup.data.train, run.setup.loader_options(run.settings),
                        partition_.passes(run.setup.workload.capacity, position.step, run.stop_criteria.goal()),
                        *run.hardware.device, *feeder_, run.ranks.monitor()),
      stepper_(run.setup.engine, *run.hardware.device, *run.hardware.collective, run.ranks.monitor()),
      saver_(run.store, run.data, run.setup.engine, run.hardware, run.ranks),
      health_(run.hardware, run.ranks) {
  if (startup::Setup& setup = run.setup; setup.data.validation) {
    const outputs::ReadyModel model{setup.task, setup.engine, *run.hardware.device, *feeder_, setup.workload.capacity};
    validator_ = validation::make_validator(*setup.data.validation, model, validation::WithSlices::yes, run.ranks);
  }
  stepper_.balance_terms(run.setup.task, run.ranks);
  if (run.settings.runtime.cuda_graph && run.hardware.job_placement.device() == config::DeviceKind::cuda)
    stepper_.replay_whole_batches(run.ranks);
  if (run.ranks.rank() > 0) return;
  reporter_.emplace(run.store.folder().metrics(), run.settings.output.log_every,
                    telemetry::RunLength{run.stop_criteria.last_step(), run.settings.train.epochs},
                    run.hardware.rank_placements, run.is_alone && cluster::output_reaches_terminal());
}

checkpoint::RunPosition Trainer::train(telemetry::AttemptLog& attempt) {
  attempt_ = &attempt;
  const bool out_of_time = run_.time_allowed && cluster::time_since(run_.started) >= *run_.time_allowed;
  stop_voted_ = cluster::on_any_rank(run_.ranks, out_of_time);
  run_.data.start_hashing(*run_.hardware.device);
  stepper_.guard([this] {
    take_steps();
    collect_all();
  });
  const bool has_new_hashes = run_.stop_criteria.has_arrived(position_) && close_data();
  save(
      {.checkpoint = position_ != checkpointed_ || has_new_hashes, .model = run_.stop_criteria.is_finished(position_)});
  finish_save();
  stepper_.rethrow_fault();
  attempt.gather(spent_);
  return position_;
}

std::optional<output::ValidationRecord> Trainer::current_validation() {
  const auto is_current = [this] { return validation_ && validation_->after.step == finished_; };
  if (!is_current()) stepper_.guard([this] { run_validation(); });
  return is_current() ? validation_ : std::nullopt;
}

void Trainer::take_steps() {
  while (!stop_voted_ && !run_.stop_criteria.has_arrived(position_)) {
    if (run_.stop_criteria.needs_validation(position_)) {
      validate();
    } else if (stepper_.in_flight() > stepper_.most_in_flight_before(size_of(position_.step))) {
      collect_step();
    } else if (checkpoint_is_due()) {
      save({.checkpoint = true});
    } else {
      launch_step();
    }
  }
}

void Trainer::launch_step() {
  const int64_t step = position_.step++;
  models::Votes votes = votes_to_stop();
  votes.survey = health_.calls_survey() || position_.step == run_.stop_criteria.goal() ? 1 : 0;
  const config::Interval& every = run_.settings.output.checkpoint_every;
  if (run_.ranks.rank() == 0 && every.steps == 0 && cluster::time_since(save_called_at_) >= every.time &&
      !saver_.is_busy()) {
    votes.save = 1;
    save_called_at_ = cluster::Clock::now();
  }
  const models::UpdateRates rates = rates_for(run_.settings.optimizer, step, learning_rate_of(step));
  stepper_.launch_training(training_batches_, partition_.local_batch(step), rates, votes, size_of(step));
}

void Trainer::collect_step() {
  const Outcome outcome = stepper_.collect();
  const models::StepStatistics& step_statistics = outcome.step_statistics;
  refuse_failure(outcome);
  const bool has_loss = std::ranges::all_of(outcome.terms, [](const auto& term) { return std::isfinite(term.loss); });
  if (outcome.clip_state.halted || !has_loss) {
    wind_down();
    throw diverged(finished_ + 1, has_loss ? "gradient" : "loss");
  }
  if (outcome.clip_state.skipped) {
    log::info(fmt::format("step {} overflowed fp16 and was skipped; the loss scale is now {}", finished_ + 1,
                          outcome.clip_state.loss_scale));
  }
  const int64_t step = finished_++;
  const output::StepRecord record{finished_, step / partition_.steps_per_epoch() + 1,
                                  models::mean_loss(terms_, outcome.terms), learning_rate_of(step),
                                  cluster::Seconds(outcome.finished_at - run_.started).count()};
  report([&](telemetry::Reporter& reporter) {
    reporter.step(record, partition_.batch_size(step), outcome.time);
    if (finished_ % partition_.steps_per_epoch() == 0) reporter.epoch(record.epoch);
  });
  spent_.steps += outcome.time;
  attempt_->reach(finished_);
  health_.add_step(outcome.time, partition_.local_batch(step).count);
  budget_.note_step(outcome.time.total());
  stop_voted_ = stop_voted_ || is_cast(step_statistics.votes.stop);
  save_voted_ = save_voted_ || is_cast(step_statistics.votes.save);
  if (is_cast(step_statistics.votes.survey)) gather_health();
  saver_.advance(finished_);
  note_saver();
}

void Trainer::gather_health() {
  const auto usages = health_.survey();
  attempt_->gather(spent_);
  report([&](telemetry::Reporter& reporter) {
    reporter.gpus(finished_, usages);
    attempt_->write();
  });
}

void Trainer::collect_all() {
  while (stepper_.in_flight() > 0) collect_step();
}

bool Trainer::run_validation() {
  const telemetry::NamedRange range(*run_.hardware.device, "validation");
  do {
    if (stop_voted_) return false;
    const Outcome outcome = validator_->run_round(stepper_, votes_to_stop());
    refuse_failure(outcome);
    spent_.validation += outcome.time.total();
    budget_.note_step(outcome.time.total() / Stepper::lag);
    stop_voted_ = is_cast(outcome.step_statistics.votes.stop);
  } while (!validator_->is_complete());
  if (!validator_->counted_any()) {
    keep_finished_steps();
    throw validation::nothing_to_validate();
  }
  const bool ranks_by_dice = run_.settings.train.best_metric == "dice" || run_.settings.search.metric == "dice";
  if (ranks_by_dice && !validator_->scores().baseline.find("dice")) {
    keep_finished_steps();
    throw Error(ExitCode::bad_data, "the validation data has no class other than 0, so dice cannot rank models",
                "Validate on samples that have foreground, by naming their files in data.validation.");
  }
  for (const std::string& metric : {run_.settings.train.best_metric, run_.settings.search.metric}) {
    if (validator_->scores().model.find(metric) || !metric.starts_with("au")) continue;
    keep_finished_steps();
    throw Error(ExitCode::bad_data,
                "the validation data has targets of one kind only, so " + metric + " cannot rank models",
                "Validate on samples of both kinds, by naming their files in data.validation.");
  }
  validation_ = {{finished_, ceil_div(finished_, partition_.steps_per_epoch())}, validator_->scores()};
  if (std::isfinite(validation_->scores.loss())) return true;
  wind_down();
  throw diverged(finished_, "validation loss");
}

void Trainer::validate() {
  collect_all();
  if (!run_validation()) return;
  const output::ValidationRecord& record = *validation_;
  const bool is_best = run_.stop_criteria.note_validation(record, position_);
  if (is_best) {
    // The log must never name a best model that a kill could still lose.
    save({.best = true});
    finish_save();
  }
  report([&](telemetry::Reporter& reporter) {
    if (run_.stop_criteria.has_lost_patience(position_)) reporter.log_latest_step();
    if (const auto& counts = validator_->confusion(); !counts.empty())
      output::write_confusion(run_.store.folder().confusion(), finished_, counts);
    if (output::Slices slices = validator_->slices(); !slices.slices.empty() || !slices.errors.empty()) {
      slices.step = finished_;
      output::write_slices(run_.store.folder().slices(), slices);
    }
    reporter.validation(record);
  });
}

models::Votes Trainer::votes_to_stop() {
  return {.stop = cluster::stop_signalled() || budget_.is_nearly_spent(cluster::time_since(run_.started)) ? 1.0 : 0.0};
}

bool Trainer::checkpoint_is_due() const {
  const int64_t every = run_.settings.output.checkpoint_every.steps;
  return position_.step > checkpointed_.step && (save_voted_ || (every > 0 && position_.step % every == 0));
}

void Trainer::save(checkpoint::SavedFiles files) {
  const telemetry::NamedRange range(*run_.hardware.device, "save");
  if (saver_.step() > finished_) collect_all();
  finish_save();
  const auto saving_since = cluster::Clock::now();
  saver_.start(position_, files);
  spent_.saving += cluster::time_since(saving_since);
  if (!files.checkpoint) return;
  checkpointed_ = position_;
  save_voted_ = false;
}

void Trainer::finish_save() {
  const auto saving_since = cluster::Clock::now();
  saver_.finish(finished_);
  spent_.saving += cluster::time_since(saving_since);
  note_saver();
}

void Trainer::note_saver() {
  if (const auto taken = saver_.take_duration()) budget_.note_save(*taken);
  if (const auto fault = saver_.fault()) stepper_.fail(fault);
}

bool Trainer::close_data() {
  const bool has_new_hashes = finish_hashes();
  try {
    run_.data.check_files();
  } catch (const Error&) {
    keep_finished_steps();
    refuse_edited_data();
    throw;
  }
  refuse_edited_data();
  return has_new_hashes;
}

void Trainer::refuse_edited_data() try {
  if (!run_.data.any_file_touched()) return;
  // Reading the files again may outlast the job, so the steps are saved first. A resume repeats the check.
  keep_finished_steps();
  run_.data.check_touched_files([this] {
    if (!cluster::on_any_rank(run_.ranks, is_cast(votes_to_stop().stop))) return;
    log::info("stopped while checking files that were touched during the job; run the same command to finish");
    throw cluster::FailedElsewhere(ExitCode::stopped_early);
  });
} catch (const EditedData& edit) {
  throw run_.store.fall_back_before(edit, run_.ranks);
}

bool Trainer::finish_hashes() {
  constexpr cluster::Seconds longest_wait{5};
  const cluster::Seconds limit =
      run_.is_alone ? longest_wait : std::min(longest_wait, cluster::time_since(began_at_) / 10);
  run_.data.hurry(*run_.hardware.device, limit, [this] { return is_cast(votes_to_stop().stop); });
  // An earlier save must end first, since its thread reads the hashes that `gather` changes.
  saver_.finish(finished_);
  return run_.data.gather();
}

// The device applies no update from the failed step on, so its state is that of the finished ones.
void Trainer::keep_finished_steps() {
  wind_down();
  position_.step = finished_;
  if (finished_ == 0 || position_ == checkpointed_) return;
  finish_hashes();
  saver_.start(position_, {.checkpoint = true});
  checkpointed_ = position_;
  wind_down();
}

void Trainer::refuse_failure(const Outcome& outcome) {
  if (outcome.step_statistics.failed == 0) return;
  keep_finished_steps();
  // The watch on the files may notice an edit only after some steps have used it.
  if (cluster::on_any_rank(run_.ranks, outcome.failed_here && failed_on_data(stepper_))) refuse_edited_data();
  if (outcome.failed_here) stepper_.rethrow_fault();
  run_.ranks.barrier();
}

void Trainer::wind_down() {
  while (stepper_.in_flight() > 0) stepper_.collect();
  saver_.finish(finished_);
  // A rank that threw at once would not wait for rank 0's write to end.
  run_.ranks.barrier();
}

Divergence Trainer::diverged(int64_t step, const char* what) const {
  Divergence fault = divergence(step, what);
  if (!run_.setup.task.scales_loss()) return fault;
  return {fault.code(), fault.what(),
          fault.advice() +
              " If inputs or activations must exceed 65504, which fp16 cannot hold, set another train.precision."};
}

BatchSize Trainer::size_of(int64_t step) const {
  return partition_.batch_size(step) == partition_.batch_size(0) ? BatchSize::full : BatchSize::partial;
}

double Trainer::learning_rate_of(int64_t step) const {
  return learning_rate(run_.settings.schedule, step, partition_.steps_per_epoch(), run_.settings.train.epochs);
}

}  // namespace hpctrain::train
