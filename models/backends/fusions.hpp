#pragma once

#include "models/passes/fusions.hpp"

// Each back end's choice of fusions. These need none of its libraries, so any build can show the plan of either.

namespace hpctrain::models {
namespace cpu {
passes::Fusions fusions();
}
namespace cuda {
passes::Fusions fusions();
}
}  // namespace hpctrain::models
