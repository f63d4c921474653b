#pragma once

#include "io/tools/inspect/contents.hpp"

namespace hpctrain::tools {

/// Sets Member::pattern and Member::match where a file has a dataset or a group for each sample.
void find_families(Contents& contents);

}  // namespace hpctrain::tools
