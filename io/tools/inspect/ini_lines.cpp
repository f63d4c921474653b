#include "io/tools/inspect/ini_lines.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/tools/named_files.hpp"

namespace hpctrain::tools {

std::string key_line(std::string_view key, const std::string& value) { return fmt::format("{} = {}\n", key, value); }

std::string comment_line(std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char letter) { return letter < ' '; }, '?');
  return "# " + text + "\n";
}

std::string files_line(std::string_view key, const std::vector<std::string>& files) {
  if (files.empty()) return "";
  std::vector<std::string> patterns = patterns_for(files);
  for (std::string& pattern : patterns) pattern = config::spelled_as_item(pattern);
  return key_line(key, join(patterns, ", "));
}

config::Settings settings_of(const std::string& lines) {
  // Without this key they would be taken for the settings of an earlier release.
  return config::settings_from_ini(lines + "[data]\nconventions = auto\n", "the section");
}

std::string mean_text(double mean, double deviation) {
  const double extra_digits = std::log10(std::max(1.0, std::abs(mean) / deviation));
  return fmt::format("{:.{}g}", mean, 5 + static_cast<int>(std::min(extra_digits, 12.0)));
}

std::string deviation_text(double deviation) { return fmt::format("{:.5g}", deviation); }

}  // namespace hpctrain::tools
