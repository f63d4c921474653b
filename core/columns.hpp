#pragma once

#include <string>
#include <vector>

namespace hpctrain {

/// Rows of equal length as an indented table, each after a line break.
std::string in_columns(const std::vector<std::vector<std::string>>& rows);

}  // namespace hpctrain
