#include "runtime/telemetry/profile.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/log.hpp"
#include "core/message.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "runtime/startup/setup.hpp"
#include "runtime/telemetry/step_meter.hpp"
#include "runtime/train/schedule.hpp"
#include "runtime/train/stepper.hpp"

namespace hpctrain::telemetry {
namespace {

constexpr int64_t warm_up_steps = 2;
constexpr int64_t fewest_profiled_steps = 3;
constexpr int64_t most_profiled_steps = 100;
constexpr cluster::Seconds profiled_time{1};

/// A training run without logs, checkpoints or CUDA graphs, which may go past the configuration's last step.
class ProfiledRun {
 public:
  ProfiledRun(const config::Settings& settings, startup::Setup& setup, startup::Hardware& hardware,
              cluster::MpiGroup& ranks)
      : settings_(settings),
        partition_(setup.workload.training),
        ranks_(ranks),
        feeder_(hardware.device->make_feeder(setup.task.batch_bytes(setup.workload.capacity))),
        batches_(setup.data.train, setup.loader_options(settings),
                 partition_.passes(setup.workload.capacity, 0, warm_up_steps + most_profiled_steps), *hardware.device,
                 *feeder_, ranks.monitor()),
        stepper_(setup.engine, *hardware.device, *hardware.collective, ranks.monitor()) {
    stepper_.balance_terms(setup.task, ranks);
  }

  /// Waits for the steps to finish, and returns the number of samples in their batches.
  int64_t take_steps(int64_t count) {
    int64_t samples = 0;
    stepper_.guard([&] {
      for (const int64_t end = step_ + count; step_ < end; ++step_) {
        if (stepper_.in_flight() == train::Stepper::lag) collect();
        samples += partition_.batch_size(step_);
        stepper_.launch_training(batches_, partition_.local_batch(step_), rates(), {});
      }
      while (stepper_.in_flight() > 0) collect();
    });
    stepper_.rethrow_fault();
    ranks_.barrier();
    return samples;
  }

  bool has_diverged() const { return diverged_; }

 private:
  void collect() { diverged_ = stepper_.collect().clip_state.halted != 0; }

  models::UpdateRates rates() const {
    const int64_t epochs = settings_.train.epochs;
    const int64_t scheduled =
        step_ / partition_.steps_per_epoch() < epochs ? step_ : epochs * partition_.steps_per_epoch() - 1;
    return train::rates_for(settings_.optimizer, step_,
                            train::learning_rate(settings_.schedule, scheduled, partition_.steps_per_epoch(), epochs));
  }

  const config::Settings& settings_;
  const train::BatchPartition& partition_;
  cluster::MpiGroup& ranks_;
  std::unique_ptr<models::Feeder> feeder_;
  train::BatchStream batches_;
  train::Stepper stepper_;
  int64_t step_ = 0;
  bool diverged_ = false;
};

void load_starting_weights(const config::Settings& settings, checkpoint::Weights init, models::Engine& engine,
                           RankGroup& ranks) {
  const models::TensorLayout& tensors = engine.plan().tensors;
  std::vector<NamedTensor> starting;
  if (ranks.rank() == 0) starting = checkpoint::starting_tensors(tensors.specs(), settings, std::move(init));
  checkpoint::load_everywhere(starting, tensors, engine.plan().state.model, engine, ranks);
}

std::unique_ptr<Timeline> timeline_of(const startup::Hardware& hardware) {
  if constexpr (HPCTRAIN_HAS_CUDA) {
    if (hardware.job_placement.device() == config::DeviceKind::cuda)
      return make_gpu_timeline(dynamic_cast<const models::cuda::CudaDevice&>(*hardware.device));
  }
  return make_host_timeline();
}

void average_over_ranks_and_steps(std::vector<ProfileRow>& rows, int64_t steps, RankGroup& ranks) {
  const double count = static_cast<double>(steps) * ranks.size();
  MessageWriter writer;
  for (ProfileRow& row : rows) {
    const auto [time, cost] = std::exchange(row.spent, {});
    writer(TimeAndWork{time / count, {cost.flops / count, cost.bytes / count}});
  }
  for (const std::string& bytes : ranks.all_gather(writer.bytes())) {
    MessageReader reader(bytes);
    for (ProfileRow& row : rows) {
      TimeAndWork part;
      reader(part);
      row.spent += part;
    }
    reader.expect_end();
  }
}

}  // namespace

std::string profile(const ProfileOptions& options, cluster::MpiGroup& ranks) {
  config::Settings settings = startup::share_configuration(options.config, ranks).settings;
  cluster::Diagnostics diagnostics;
  startup::Hardware hardware(settings, ranks, diagnostics);
  checkpoint::Weights init = checkpoint::read_starting_weights(settings.model, ranks);
  startup::Setup setup(settings, init, std::nullopt, hardware, ranks);
  load_starting_weights(settings, std::move(init), setup.engine, ranks);
  if (!settings.train.deterministic) setup.engine.tune(ranks);
  StepMeter meter(setup.engine, setup.task, timeline_of(hardware),
                  hardware.job_placement.device() == config::DeviceKind::cpu && ranks.size() > 1);
  ProfiledRun run(settings, setup, hardware, ranks);

  run.take_steps(warm_up_steps - 1);
  const auto warm_at = cluster::Clock::now();
  run.take_steps(1);
  const auto affordable = static_cast<int64_t>(profiled_time / cluster::time_since(warm_at));
  const int64_t steps =
      cluster::broadcast_value(ranks, std::clamp(affordable, fewest_profiled_steps, most_profiled_steps));
  meter.take_rows();
  meter.skip_pause();
  const int64_t samples = run.take_steps(steps);
  std::vector<ProfileRow> rows = meter.take_rows();
  if (run.has_diverged()) {
    log::warning("the loss or the gradient was not finite, so the optimizer skipped its work and its time is too low",
                 "Lower optimizer.lr, or check data.scale, data.mean and data.std.");
  }

  average_over_ranks_and_steps(rows, steps, ranks);
  cluster::Seconds step_time{};
  for (const ProfileRow& row : rows) step_time += row.spent.time;
  return fmt::format("{} on {}, in {}: {:.1f} samples/s\nA rank's time in a training step, the mean of {}:\n\n{}",
                     counted(ranks.size(), "rank"), hardware.device->name(), config::to_string(setup.task.precision),
                     samples / (steps * step_time.count()), counted(steps, "step"), tabulate(rows));
}

}  // namespace hpctrain::telemetry
