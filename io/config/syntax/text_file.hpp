#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace hpctrain::config {

/// Reads a small text file that was saved as UTF-8, UTF-16 or Windows-1252, and gives it as UTF-8 with "\n" between
/// lines. Throws ExitCode::bad_config.
std::string read_text_file(const std::filesystem::path& file);

/// Keeps what is UTF-8 already, and takes every other byte for Latin-1.
std::string to_utf8(std::string_view bytes);

}  // namespace hpctrain::config
