#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "io/config/settings.hpp"

namespace hpctrain::config {

/// Reads and checks a configuration, after applying `overrides` ("SECTION.KEY=VALUE") in order.
/// Throws ExitCode::bad_config, or ExitCode::usage for an override that is not of that form.
Settings read_settings(const std::filesystem::path& file, const std::vector<std::string>& overrides);

/// Returns every setting but those of [sweep], as an INI file that reads back to the same settings from any folder and
/// in any environment.
std::string to_ini(const Settings& settings);

/// Reads back what `to_ini` wrote, in this release or an earlier one: keys that it lacks take the values that they had
/// in effect then. It gives no warnings and touches no file. `origin` is for messages.
Settings settings_from_ini(const std::string& text, const std::string& origin = "the checkpoint's settings");

/// Throws one ExitCode::bad_config that names every change which a run saved with `stored` cannot take, and warns if
/// the epochs changed. Where `auto` in `now` means what the run chose at its start, it puts the stored value there.
void check_resumable(const Settings& stored, Settings& now);

/// Encodes what `to_ini` holds, and the layers' origins, for other ranks of the same program.
std::string serialize(const Settings& settings);
Settings deserialize_settings(std::string_view bytes);

/// Lists every key with its default and meaning, for --help.
std::string describe_keys();
/// Lists the same as Markdown tables, for the manual.
std::string describe_keys_in_markdown();

/// The names that the configuration uses.
std::string to_string(Precision precision);
std::string to_string(DeviceKind device);

}  // namespace hpctrain::config
