#include "runtime/train/training.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>

#include "core/log.hpp"
#include "io/files/atomic_file.hpp"
#include "runtime/cluster/signals.hpp"
#include "runtime/startup/futile_training.hpp"
#include "runtime/startup/placement_report.hpp"

namespace hpctrain::train {
namespace {

// A resumed run has its older checkpoints already, and needs room only for the one that replaces them.
uint64_t room_needed(const models::StateLayout& state, const config::Settings& settings,
                     const checkpoint::RunPosition& position) {
  const int64_t checkpoints = position.step > 0 ? 1 : std::min<int64_t>(settings.output.keep + 1, 3);
  return checkpoints * state.saved.bytes + 3 * state.model.bytes;
}

/// Runs work that plans or allocates a run's memory, and turns its errors into DoesNotFit.
template <typename Work>
decltype(auto) fitting(const checkpoint::RunStore& store, const Work& work) try {
  return work();
} catch (const cluster::FailedElsewhere&) {
  throw;
} catch (const std::exception&) {
  const Error fault = current_fault();
  // A run that resumes has fitted before, so this job's hardware or data is at fault.
  if (store.resumes() || (fault.code() != ExitCode::bad_config && fault.code() != ExitCode::unavailable)) throw;
  throw DoesNotFit(fault);
}

}  // namespace

Training::Training(config::Settings& settings, const RunOptions& run_options, startup::Hardware& hardware,
                   cluster::MpiGroup& ranks, telemetry::TimeSpent& spent)
    : settings_(settings),
      run_options_(run_options),
      hardware_(hardware),
      ranks_(ranks),
      spent_(spent),
      store_(settings, run_options.fresh),
      setup_(set_up()),
      data_(setup_.data, ranks),
      position_(fitting(store_, [&] { return store_.load(settings, std::move(init_), setup_, data_, ranks); })),
      stop_criteria_(settings.train, setup_.workload.training.steps_per_epoch(), setup_.data.validation.has_value(),
                     run_options.pause_epoch) {
  if (!store_.resumes() && !run_options.began_leniently) {
    const BatchPartition& partition = setup_.workload.training;
    fitting(store_, [&] {
      startup::refuse_futile_layers(setup_.task, std::min(partition.micro_batch, partition.batch_size(0)));
    });
  }
  // The heap would keep the pages of the weights that were just loaded.
  malloc_trim(0);
  if (position_.step > stop_criteria_.last_step()) {
    log::warning(fmt::format("the run is already at step {}, past the {} asked for, so its model is that of step {}",
                             position_.step, stop_criteria_.last_step(), position_.step),
                 "For a shorter run, add --fresh or set another output.dir.");
  }
  if (is_done()) return;
  if (position_.step > 0)
    log::info(fmt::format("resuming after step {} of {}", position_.step, stop_criteria_.last_step()));
  if (ranks.rank() == 0) folder().check_room(room_needed(setup_.engine.plan().state, settings, position_));
  if (run_options.only_check) setup_.data.check_samples(ranks);
}

startup::Setup Training::set_up() {
  if (!run_options_.only_check) store_.lease(*hardware_.device, ranks_);
  const std::optional<int64_t> earlier_micro_batch = store_.find_checkpoint(settings_, ranks_);
  if (!store_.resumes()) init_ = checkpoint::read_starting_weights(settings_.model, ranks_);
  checkpoint::inherit_scaling(init_, settings_);
  return fitting(store_, [&] {
    return startup::Setup(settings_, init_, earlier_micro_batch, hardware_, ranks_,
                          run_options_.micro_batch_follows_ranks);
  });
}

bool Training::has_the_data_of(const output::OutputFolder& other) {
  if (data_.is_fingerprinted_whole()) return true;
  const auto heartbeat = [this] { ranks_.note_progress(); };
  const std::optional<checkpoint::Checkpoint> found =
      ranks_.rank() == 0 ? checkpoint::CheckpointFolder(other.checkpoints()).read_newest(heartbeat) : std::nullopt;
  return !cluster::broadcast_value(ranks_, found.has_value()) ||
         data_.matches_hashes(found.value_or(checkpoint::Checkpoint{}));
}

bool Training::is_done() const {
  return stop_criteria_.is_finished(position_) ? store_.has_model(ranks_) : stop_criteria_.has_arrived(position_);
}

void Training::prepare() {
  setup_.data.prepare_for_run(settings_.data, ranks_);
  if (!settings_.train.deterministic) fitting(store_, [this] { setup_.engine.tune(ranks_); });
}

output::Ending Training::train() {
  if (ranks_.rank() == 0) {
    store_.open(settings_, position_);
    files::write_file(folder().placement(),
                      {startup::placement_json(hardware_.rank_placements, hardware_.job_placement.device())});
  }
  // The job scripts take this line to mean that the folder now holds this job's run.
  log::info(fmt::format("training from step {} into {}", position_.step, folder().dir().string()));
  const BatchPartition& partition = setup_.workload.training;
  telemetry::AttemptLog attempt(
      folder(),
      {.first_step = position_.step,
       .total_steps = stop_criteria_.last_step(),
       .batch = partition.batch_size(0),
       .steps_per_epoch = partition.steps_per_epoch(),
       .samples_per_epoch = partition.drop_last ? partition.steps_per_epoch() * partition.batch : partition.samples},
      hardware_.rank_placements, ranks_);
  try {
    position_ = trainer().train(attempt);
  } catch (const Divergence& fault) {
    attempt.gather(spent_);
    record_fault(attempt, fault);
    ranks_.barrier();
    throw;
  } catch (const Error& fault) {
    record_fault(attempt, fault);
    throw;
  } catch (const cluster::FailedElsewhere& failure) {
    if (failure.code() == ExitCode::stopped_early) {
      attempt.close(output::Ending::signal);
    } else {
      record_fault(attempt, {failure.code(), "another rank failed; the job's log says why"});
    }
    throw;
  }
  const output::Ending ended = ending();
  attempt.close(ended);
  ranks_.barrier();
  return ended;
}

std::optional<output::ValidationRecord> Training::current_validation() { return trainer().current_validation(); }

Trainer& Training::trainer() {
  if (trainer_) return *trainer_;
  const Run run{settings_,
                stop_criteria_,
                store_,
                setup_,
                data_,
                hardware_,
                ranks_,
                run_options_.started,
                run_options_.time_allowed,
                !run_options_.pause_epoch};
  fitting(store_, [&] { trainer_.emplace(run, position_, spent_); });
  return *trainer_;
}

output::Ending Training::ending() const {
  if (stop_criteria_.is_finished(position_)) return output::Ending::finished;
  if (stop_criteria_.has_arrived(position_)) return output::Ending::paused;
  return why_unfinished();
}

output::Ending Training::why_unfinished() const {
  return cluster::on_any_rank(ranks_, cluster::stop_signalled()) ? output::Ending::signal : output::Ending::time_limit;
}

void Training::record_fault(telemetry::AttemptLog& attempt, const Error& fault) const {
  // The folder may be another job's by now.
  if (fault.code() == ExitCode::cannot_write) return;
  const log::WarningsOff only_the_fault_is_told;
  attempt.close(output::Ending::failed, fault.what());
}

const char* why_stopped(output::Ending ending) {
  return ending == output::Ending::signal ? "on a signal" : "near runtime.time_limit or HPCTRAIN_DEADLINE";
}

}  // namespace hpctrain::train
