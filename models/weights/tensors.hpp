#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "core/named_tensor.hpp"
#include "models/ir/tensor_spec.hpp"

namespace hpctrain::models {

/// PyTorch's default initialisation, as a pure function of the seed and each tensor's name.
std::vector<NamedTensor> initial_tensors(const std::vector<TensorSpec>& specs, uint64_t seed);

/// Puts `given` in the order of `specs`. Any difference in names or shapes is ExitCode::bad_data, and lists them.
std::vector<NamedTensor> match_tensors(const std::vector<TensorSpec>& specs, std::vector<NamedTensor> given,
                                       const std::string& source, const std::string& more_advice = "");

}  // namespace hpctrain::models
