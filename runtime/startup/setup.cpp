#include "runtime/startup/setup.hpp"

#include <fmt/core.h>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "models/passes/pipeline.hpp"
#include "models/plan/loss_terms.hpp"
#include "runtime/collectives/bucket_all_reduce.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/task_builder.hpp"

namespace hpctrain::startup {
namespace {

void describe_work(const config::TrainSettings& settings, const models::Task& task, const SizedPlan& sized) {
  const train::BatchPartition& partition = sized.workload.training;
  log::info(fmt::format("model: {} in {}, {} of memory a rank",
                        counted(sized.compiled.plan.tensors.parameter_count(), "parameter"),
                        config::to_string(task.precision), format_bytes(sized.compiled.device_bytes())));
  const models::TensorLayout& tensors = sized.compiled.plan.tensors;
  if (const int64_t trained = tensors.trained_part().parameter_count(); trained < tensors.parameter_count()) {
    log::info(fmt::format("model.freeze leaves {} to train, and {} frozen", counted(trained, "parameter"),
                          tensors.parameter_count() - trained));
  }
  log::info(fmt::format("batches of {} in micro-batches of {}, {} an epoch", partition.batch, partition.micro_batch,
                        counted(partition.steps_per_epoch(), "step")));
  if (task.recomputes) {
    log::info(settings.recompute
                  ? "activations are recomputed in the backward pass"
                  : "activations are recomputed in the backward pass, as a micro-batch would not fit otherwise");
  }
  if (settings.bf16_exchange) {
    log::info(task.bf16_exchange ? "gradients travel between the GPUs as bf16"
                                 : "train.exchange = bf16 is not used, as it is only for two or more GPUs");
  }
  if (!settings.micro_batch && task.graph.has_batch_norm()) {
    log::info(
        fmt::format("batch norm makes the result depend on the micro-batch: set train.micro_batch = {} to get "
                    "this one on any number of ranks",
                    partition.micro_batch));
  }
  if (const int64_t count = ceil_div(partition.batch_size(0), partition.micro_batch); count % partition.ranks != 0) {
    log::warning(fmt::format("a batch's {} micro-batch{} cannot be divided evenly among {} ranks, so some will wait",
                             count, count == 1 ? "" : "es", partition.ranks),
                 "For full speed, make train.batch / train.micro_batch a multiple of the number of ranks.");
  }
}

}  // namespace

Setup::Setup(config::Settings& settings, const checkpoint::Weights& init, std::optional<int64_t> earlier_micro_batch,
             Hardware& hardware, cluster::MpiGroup& ranks)
    : data(settings, hardware, ranks),
      task(build_training_task(settings, data, init, earlier_micro_batch.has_value(), *hardware.device, ranks)),
      engine(task, plan_work(settings.train, earlier_micro_batch, hardware, ranks), *hardware.device, ranks.monitor()) {
}

data::LoaderOptions Setup::loader_options(const config::Settings& settings) const {
  data::LoaderOptions options{settings.data.shuffle, settings.train.seed, workload.capacity};
  // The labels of all a step's passes are then weighed before the first one runs.
  if (models::factor_follows_labels(task.loss)) {
    const int64_t passes = ceil_div(workload.training.largest_local_batch(), workload.capacity);
    options.buffers += static_cast<int>(std::max<int64_t>(passes - 1, 0));
  }
  return options;
}

models::CompiledPlan Setup::plan_work(config::TrainSettings& settings, std::optional<int64_t> earlier_micro_batch,
                                      Hardware& hardware, cluster::MpiGroup& ranks) {
  if (!settings.micro_batch && task.graph.has_batch_norm()) settings.micro_batch = earlier_micro_batch;
  const bool between_gpus = hardware.job_placement.device() == config::DeviceKind::cuda && ranks.size() > 1;
  task.bf16_exchange = settings.bf16_exchange && between_gpus;
  if (between_gpus)
    collectives::warm_up_buckets(models::make_plan(task, hardware.device->fusions(), 1, 1), *hardware.collective,
                                 *hardware.device, ranks);
  models::Device& device = *hardware.device;
  const MemoryBudget budget(device, hardware.free_memory.steadied(device.free_memory()), ranks);
  SizedPlan sized = size_plan(task, settings, data, device, budget, ranks);
  describe_work(settings, task, sized);
  workload = sized.workload;
  settings.micro_batch = workload.training.micro_batch;
  return std::move(sized.compiled);
}

}  // namespace hpctrain::startup
