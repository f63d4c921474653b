#include "runtime/startup/setup.hpp"

#include <fmt/core.h>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "models/passes/pipeline.hpp"
#include "models/plan/loss_terms.hpp"
#include "runtime/collectives/bucket_all_reduce.hpp"
#include "runtime/startup/attention_trial.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/task_builder.hpp"

namespace hpctrain::startup {
namespace {

void describe_division(const train::BatchPartition& partition, const models::Graph& graph) {
  const int64_t batch = partition.batch_size(0);
  const int64_t count = ceil_div(batch, partition.micro_batch);
  if (partition.local_batch(0).share) {
    log::info(fmt::format("the ranks share micro-batches, with up to {} each{}",
                          counted(partition.least_capacity(), "sample"),
                          graph.has_batch_norm() ? ", and all-reduce batch norm's statistics" : ""));
  }
  if (batch < partition.ranks) {
    log::warning(
        fmt::format("a batch of {} leaves {} of the {} ranks idle", batch, partition.ranks - batch, partition.ranks),
        "Raise train.batch, or start fewer ranks.");
  } else if (count % partition.ranks != 0 && partition.ranks % count != 0) {
    log::warning(fmt::format("a batch's {} micro-batches cannot be divided evenly among {} ranks, so some will wait",
                             count, partition.ranks),
                 "For full speed, choose train.batch or train.micro_batch so that the number of micro-batches is a "
                 "multiple or a divisor of the number of ranks.");
  }
}

void describe_work(const config::TrainSettings& settings, const models::Task& task, const SizedPlan& sized) {
  const train::BatchPartition& partition = sized.workload.training;
  log::info(fmt::format("model: {} in {}, {} of memory a rank",
                        counted(sized.compiled.plan.tensors.parameter_count(), "parameter"),
                        config::to_string(task.precision), format_bytes(sized.compiled.device_bytes())));
  const models::TensorLayout& tensors = sized.compiled.plan.tensors;
  if (const int64_t trained = tensors.trained_part().parameter_count(); trained < tensors.parameter_count()) {
    log::info(fmt::format("{} leaves {} to train, and {} frozen", task.graph.imported ? "the model" : "model.freeze",
                          counted(trained, "parameter"), tensors.parameter_count() - trained));
  }
  log::info(fmt::format("batches of {} in micro-batches of {}, {} an epoch", partition.batch, partition.micro_batch,
                        counted(partition.steps_per_epoch(), "step")));
  describe_division(partition, task.graph);
  if (task.recomputes) {
    log::info(settings.recompute
                  ? "activations are recomputed in the backward pass"
                  : "activations are recomputed in the backward pass, as a micro-batch would not fit otherwise");
  }
  if (settings.bf16_exchange) {
    log::info(task.bf16_exchange ? "gradients travel between the GPUs as bf16"
                                 : "train.exchange = bf16 is not used, as it is only for two or more GPUs");
  }
}

}  // namespace

Setup::Setup(config::Settings& settings, const checkpoint::Weights& init, std::optional<int64_t> earlier_micro_batch,
             Hardware& hardware, cluster::MpiGroup& ranks, bool micro_batch_follows_ranks)
    : data(settings, hardware, ranks),
      task(build_training_task(settings, data, init, earlier_micro_batch.has_value(), *hardware.device, ranks)),
      engine(task, plan_work(settings, earlier_micro_batch, micro_batch_follows_ranks, hardware, ranks),
             *hardware.device, ranks.monitor()) {}

data::LoaderOptions Setup::loader_options(const config::Settings& settings) const {
  data::LoaderOptions options{settings.data.shuffle, settings.train.seed, workload.capacity};
  // The targets of all a step's passes are then weighed before the first one runs.
  if (models::factors_follow_targets(task)) {
    const int64_t passes = ceil_div(workload.training.largest_local_batch(), workload.capacity);
    options.buffers += static_cast<int>(std::max<int64_t>(passes - 1, 0));
  }
  return options;
}

models::CompiledPlan Setup::plan_work(config::Settings& all, std::optional<int64_t> earlier_micro_batch,
                                      bool micro_batch_follows_ranks, Hardware& hardware, cluster::MpiGroup& ranks) {
  config::TrainSettings& settings = all.train;
  if (!settings.micro_batch && task.graph.has_batch_norm()) {
    if (!micro_batch_follows_ranks) settings.micro_batch = train::batch_norm_micro_batch(settings.batch);
    if (earlier_micro_batch) settings.micro_batch = earlier_micro_batch;
  }
  const bool between_gpus = hardware.job_placement.device() == config::DeviceKind::cuda && ranks.size() > 1;
  task.bf16_exchange = settings.bf16_exchange && between_gpus;
  if (between_gpus)
    collectives::warm_up_buckets(models::make_plan(task, hardware.device->fusions(), 1, 1), *hardware.collective,
                                 *hardware.device, ranks);
  models::Device& device = *hardware.device;
  const MemoryBudget budget(device, hardware.free_memory.steadied(device.free_memory()), ranks);
  SizedPlan sized = size_plan(task, all, data, device, budget, ranks);
  if (!passes_attention_trial(sized.compiled, settings.deterministic, device, ranks)) {
    task.composes_attention = true;
    task.recomputes = false;
    sized = size_plan(task, all, data, device, budget, ranks);
  }
  describe_work(settings, task, sized);
  workload = sized.workload;
  settings.micro_batch = workload.training.micro_batch;
  return std::move(sized.compiled);
}

}  // namespace hpctrain::startup
