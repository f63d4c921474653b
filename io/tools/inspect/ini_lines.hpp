#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "io/config/settings.hpp"

// Lines of a configuration, each with its newline.

namespace hpctrain::tools {

std::string key_line(std::string_view key, const std::string& value);
std::string comment_line(std::string text);
/// It is empty without files.
std::string files_line(std::string_view key, const std::vector<std::string>& files);

/// Reads such lines as a new run would.
config::Settings settings_of(const std::string& lines);

/// Gives a mean enough digits to be exact to a small part of its channel's deviation.
std::string mean_text(double mean, double deviation);
std::string deviation_text(double deviation);

}  // namespace hpctrain::tools
