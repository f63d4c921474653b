#include "runtime/train/job.hpp"

#include <fmt/core.h>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/files/atomic_file.hpp"
#include "io/files/safetensors.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/preflight/seat_report.hpp"
#include "runtime/train/task_builder.hpp"
#include "runtime/train/trainer.hpp"

namespace hpctrain {
namespace {

// Only rank 0 reads the file, so that other hosts' folders and variables cannot make the ranks disagree.
Settings share_settings(const JobOptions& options, MpiGroup& ranks) {
  Settings settings;
  if (ranks.rank() == 0) {
    settings = read_settings(options.config, options.overrides);
    ranks.monitor().set_timeout(settings.runtime.timeout);
  }
  settings = deserialize_settings(ranks.broadcast(ranks.rank() == 0 ? serialize(settings) : ""));
  ranks.monitor().set_timeout(settings.runtime.timeout);
  return settings;
}

}  // namespace

ArrivalWatch::Terms arrival_terms(const JobOptions& options) {
  const log::WarningsOff left_to_rank_0;
  try {
    const Settings settings = read_settings(options.config, options.overrides);
    return {settings.runtime.timeout, settings.output.dir};
  } catch (const Error&) {
    return {default_timeout, std::filesystem::current_path()};
  }
}

void run_job(const JobOptions& options, MpiGroup& ranks, Clock::time_point started) {
  check_world_size(ranks.size());
  Settings settings = share_settings(options, ranks);
  const OutputFolder folder(settings.output.dir);
  Findings findings;
  if (ranks.rank() == 0) findings.attempt([&] { folder.check(options.fresh || options.only_check); });
  Hardware hardware(settings, ranks, findings);
  Setup setup(settings, *hardware.device, ranks);
  const Plan& plan = setup.engine.plan();
  setup.engine.write_model(starting_model(settings, plan.tensors, ranks));
  if (ranks.rank() == 0) folder.check_room(plan.state.model.bytes);

  // Nothing is written, or moved aside, until every rank is ready to train.
  ranks.barrier();
  if (options.only_check) return log::info("all checks passed");
  if (ranks.rank() == 0) {
    folder.prepare();
    write_file(folder.resolved_config(), {to_ini(settings)});
    write_file(folder.placement(), {placement_json(hardware.seating.seats(), hardware.seating.device())});
  }
  Trainer(settings, setup, hardware, ranks, started).run();

  if (ranks.rank() == 0) write_safetensors(folder.model(), plan.tensors.unflatten(setup.engine.read_model()));
  ranks.barrier();
  log::info(fmt::format("finished in {}; the model is {}", format_duration(time_since(started).count()),
                        folder.model().string()));
}

}  // namespace hpctrain
