#pragma once

#include <filesystem>
#include <vector>

#include "core/services.hpp"

namespace hpctrain::data {

class Column;

/// Copies the columns' files into `folder` on each node, unless they are there already, and has the columns read the
/// copies. Files that need others stay where they are. All ranks call it, and those of a node share the work,
/// with each other and with any other group or job that stages the same files there. Throws ExitCode::cannot_write.
void stage_columns(const std::vector<Column*>& columns, const std::filesystem::path& folder, RankGroup& ranks);

}  // namespace hpctrain::data
