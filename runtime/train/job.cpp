#include "runtime/train/job.hpp"

#include <fmt/core.h>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/files/atomic_file.hpp"
#include "io/files/safetensors.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/train/task_builder.hpp"
#include "runtime/train/trainer.hpp"

namespace hpctrain {
namespace {

// Only rank 0 reads the file, so that other hosts' folders and variables cannot make the ranks disagree.
Settings share_settings(const JobOptions& options, RankGroup& ranks) {
  const std::string bytes = ranks.rank() == 0 ? serialize(read_settings(options.config, options.overrides)) : "";
  return deserialize_settings(ranks.broadcast(bytes));
}

void describe_work(const Settings& settings, const Task& task, const SizedPlan& sized) {
  const Deal& deal = sized.workload.training;
  log::info(fmt::format("model {}: {} in {}, {} of memory a rank", settings.model.name,
                        counted(sized.compiled.plan.tensors.parameter_count(), "parameter"), to_string(task.precision),
                        format_bytes(sized.compiled.device_bytes())));
  log::info(fmt::format("batches of {} in micro-batches of {}, {} an epoch", deal.batch, deal.micro_batch,
                        counted(deal.steps_per_epoch(), "step")));
  if (!settings.train.micro_batch && task.graph.has_batch_norm()) {
    log::info(
        fmt::format("batch norm makes the result depend on the micro-batch: set train.micro_batch = {} to get "
                    "this one on any number of ranks",
                    deal.micro_batch));
  }
  if (const int64_t count = ceil_div(deal.batch_size(0), deal.micro_batch); count % deal.ranks != 0) {
    log::warning(fmt::format("a batch's {} micro-batch{} cannot be dealt evenly to {} ranks, so some will wait", count,
                             count == 1 ? "" : "es", deal.ranks),
                 "For full speed, make train.batch / train.micro_batch a multiple of the number of ranks.");
  }
}

}  // namespace

void run_job(const JobOptions& options, MpiGroup& ranks, Clock::time_point started) {
  Settings settings = share_settings(options, ranks);
  ranks.monitor().set_timeout(settings.runtime.timeout);
  const OutputFolder folder(settings.output.dir);
  if (ranks.rank() == 0) folder.check(options.fresh);
  ranks.barrier();

  Hardware hardware = start_hardware(settings.runtime, ranks);
  Data data(settings, ranks);
  const Task task = build_task(settings, data, *hardware.device, ranks);
  SizedPlan sized = size_plan(task, settings.train, data, *hardware.device, ranks);
  describe_work(settings, task, sized);
  settings.train.micro_batch = sized.workload.training.micro_batch;
  Engine engine(task, std::move(sized.compiled), *hardware.device, ranks.monitor());
  engine.write_model(starting_model(settings, engine.plan().tensors, ranks));

  // Nothing is written, or moved aside, until every rank is ready to train.
  ranks.barrier();
  if (ranks.rank() == 0) {
    folder.prepare();
    write_file(folder.resolved_config(), {to_ini(settings)});
  }
  Trainer(settings, data, sized.workload, engine, hardware, ranks, started).run();

  if (ranks.rank() == 0) write_safetensors(folder.model(), engine.plan().tensors.unflatten(engine.read_model()));
  ranks.barrier();
  log::info(fmt::format("finished in {}; the model is {}", format_duration(time_since(started).count()),
                        folder.model().string()));
}

}  // namespace hpctrain
