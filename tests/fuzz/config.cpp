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

void check_resolved(const SweepConfig& sweep) {
  const auto again = read_configuration(MemoryFile(sweep.resolved).path(), {}).sweep;
  require(again && again->resolved == sweep.resolved &&
              std::ranges::equal(again->trials, sweep.trials, {}, &TrialConfig::values, &TrialConfig::values),
          "this sweep reads back:\n" + sweep.resolved);
}

}  // namespace

bool accepts(std::string_view bytes) {
  if (may_name_a_user(bytes)) return false;
  const MemoryFile file(bytes);
  Configuration read;
  if (!passes(ExitCode::bad_config, [&] { read = read_configuration(file.path(), {}); })) return false;
  if (read.sweep) check_resolved(*read.sweep);
  const Settings& settings = read.settings;
  const std::string resolved = to_ini(settings);
  require(to_ini(read_settings(MemoryFile(resolved).path(), {})) == resolved, "these settings read back:\n" + resolved);
  require(to_ini(deserialize_settings(serialize(settings))) == resolved, "other ranks get:\n" + resolved);
  return true;
}

}  // namespace hpctrain::fuzz
