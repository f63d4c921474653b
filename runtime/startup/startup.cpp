#include "runtime/startup/startup.hpp"

#include "core/log.hpp"
#include "io/config/config.hpp"
#include "runtime/cluster/launcher.hpp"
#include "runtime/cluster/signals.hpp"

namespace hpctrain::startup {

cluster::ArrivalWatch::Options arrival_options(const ConfigSource& config) {
  const log::WarningsOff left_to_rank_0;
  try {
    const config::Settings settings = config::read_settings(config.file, config.overrides);
    return {settings.runtime.timeout, settings.output.dir};
  } catch (const Error&) {
    return {cluster::default_timeout, std::filesystem::current_path()};
  }
}

// Only rank 0 reads the file, so that other hosts' folders and variables cannot make the ranks disagree.
config::Configuration share_configuration(const ConfigSource& config, cluster::MpiGroup& ranks) {
  cluster::check_world_size(ranks.size());
  config::Configuration read;
  if (ranks.rank() == 0) {
    read = config::read_configuration(config.file, config.overrides);
    ranks.monitor().set_timeout(read.settings.runtime.timeout);
  }
  config::Configuration shared{
      config::deserialize_settings(ranks.broadcast(ranks.rank() == 0 ? config::serialize(read.settings) : ""))};
  ranks.monitor().set_timeout(shared.settings.runtime.timeout);
  if (const std::string sweep = ranks.broadcast(read.sweep ? config::serialize(*read.sweep) : ""); !sweep.empty())
    shared.sweep = config::deserialize_sweep(sweep);
  return shared;
}

void stop_if_signalled(RankGroup& ranks) {
  if (!cluster::on_any_rank(ranks, cluster::stop_signalled())) return;
  log::info("stopped by a signal during start-up; run the same command to go on");
  throw cluster::FailedElsewhere(ExitCode::stopped_early);
}

}  // namespace hpctrain::startup
