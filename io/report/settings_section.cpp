#include <fstream>

#include "io/report/sections.hpp"

namespace hpctrain::report {

Markup settings_section(const std::filesystem::path& file) {
  constexpr std::streamsize most_bytes = 1 << 18;
  std::string text(most_bytes, '\0');
  text.resize(std::ifstream(file).read(text.data(), most_bytes).gcount());
  if (text.empty()) return {};
  if (std::ssize(text) == most_bytes) text += "\u2026\n# The rest is in the file.\n";
  std::erase(text, '\r');
  return section("settings", "Settings",
                 html("<details><summary>{}</summary><pre>{}</pre></details>\n", file.filename().string(), text));
}

}  // namespace hpctrain::report
