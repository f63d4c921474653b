#pragma once

#include <functional>
#include <span>

#include "core/named_tensor.hpp"

namespace hpctrain::files {

/// Gives the values of a tensor that is being written, which need last only until the next call. So a caller that
/// keeps them in another order need not copy them all at once.
using TensorValues = std::function<std::span<const float>(const NamedTensor&)>;

inline std::span<const float> own_values(const NamedTensor& tensor) { return tensor.values; }

}  // namespace hpctrain::files
