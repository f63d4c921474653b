#include "core/columns.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hpctrain {

std::string in_columns(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.empty() ? 0 : rows[0].size());
  for (const auto& row : rows) {
    for (size_t column = 0; column + 1 < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size());
  }
  std::string text;
  for (const auto& row : rows) {
    text += '\n';
    for (size_t column = 0; column < row.size(); ++column) text += fmt::format("  {:<{}}", row[column], widths[column]);
  }
  return text;
}

}  // namespace hpctrain
