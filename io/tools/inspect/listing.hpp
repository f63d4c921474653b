#pragma once

#include <string>

#include "io/tools/inspect/choice.hpp"

namespace hpctrain::tools {

/// Lines on each member of the set's files, with the values of those datasets that were measured.
std::string list_file_set(const FileSet& set, const std::optional<Choice>& choice);

}  // namespace hpctrain::tools
