#include "runtime/train/start_up.hpp"

#include "core/log.hpp"
#include "io/config/config.hpp"
#include "runtime/cluster/launcher.hpp"

namespace hpctrain {

ArrivalWatch::Terms arrival_terms(const ConfigSource& config) {
  const log::WarningsOff left_to_rank_0;
  try {
    const Settings settings = read_settings(config.file, config.overrides);
    return {settings.runtime.timeout, settings.output.dir};
  } catch (const Error&) {
    return {default_timeout, std::filesystem::current_path()};
  }
}

// Only rank 0 reads the file, so that other hosts' folders and variables cannot make the ranks disagree.
Settings share_settings(const ConfigSource& config, MpiGroup& ranks) {
  check_world_size(ranks.size());
  Settings settings;
  if (ranks.rank() == 0) {
    settings = read_settings(config.file, config.overrides);
    ranks.monitor().set_timeout(settings.runtime.timeout);
  }
  settings = deserialize_settings(ranks.broadcast(ranks.rank() == 0 ? serialize(settings) : ""));
  ranks.monitor().set_timeout(settings.runtime.timeout);
  return settings;
}

}  // namespace hpctrain
