#pragma once

#include <string>
#include <vector>

#include "models/weights/tensors.hpp"

namespace hpctrain::models {

/// The names of a state_dict without what PyTorch's wrappers added to them, such as DistributedDataParallel's `module.`
/// and torch.compile's `_orig_mod.`. What the model's own `specs` have in their names stays.
std::vector<std::string> unwrapped_names(std::vector<std::string> names, const std::vector<TensorSpec>& specs);

}  // namespace hpctrain::models
