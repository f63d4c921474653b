#pragma once

#include <cstdint>
#include <vector>

#include "io/tools/inspect/choice.hpp"

namespace hpctrain::tools {

/// Proposes data.patch where targets are per position, and the samples are volumes, large or of different sizes.
/// Otherwise it is empty.
std::vector<int64_t> guess_patch(const Choice& choice, const std::vector<FileSet>& sets);

}  // namespace hpctrain::tools
