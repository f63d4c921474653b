#include "io/config/config.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "io/config/sweep/sweep.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {
namespace {

/// `~NAME` would send made-up names to the site's directory of users.
bool may_name_a_user(std::string_view bytes) {
  for (size_t at = bytes.find('~'); at != std::string_view::npos; at = bytes.find('~', at + 1)) {
    if (bytes.substr(at, 2) != "~/") return true;
  }
  return lower_case(bytes).find("7e") != std::string::npos;
}

void check_resolved(const config::SweepConfig& sweep) {
  const auto again = config::read_configuration(MemoryFile(sweep.resolved).path(), {}).sweep;
  require(again && again->resolved == sweep.resolved &&
              std::ranges::equal(again->trials, sweep.trials, {}, &config::TrialConfig::values,
                                 &config::TrialConfig::values),
          "this sweep reads back:\n" + sweep.resolved);
}

}  // namespace

bool accepts(std::string_view bytes) {
  if (may_name_a_user(bytes)) return false;
  const MemoryFile file(bytes);
  config::Configuration read;
  if (!passes(ExitCode::bad_config, [&] { read = config::read_configuration(file.path(), {}); })) return false;
  if (read.sweep) check_resolved(*read.sweep);
  const config::Settings& settings = read.settings;
  const std::string resolved = config::to_ini(settings);
  require(config::to_ini(config::read_settings(MemoryFile(resolved).path(), {})) == resolved,
          "these settings read back:\n" + resolved);
  require(config::to_ini(config::deserialize_settings(config::serialize(settings))) == resolved,
          "other ranks get:\n" + resolved);
  return true;
}

}  // namespace hpctrain::fuzz
