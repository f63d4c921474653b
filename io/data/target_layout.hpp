#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "core/samples.hpp"
#include "io/data/index/shard_index.hpp"

namespace hpctrain::data {

/// How to walk stored values in the model's order: its D, H, W and C, and the stored distance along each.
struct Walk {
  std::array<int64_t, 4> sizes{1, 1, 1, 1};
  std::array<int64_t, 4> strides{};
};

/// Returns nothing if the target does not fit `output`. Unstated axes follow `input_axes`, the input's stored order.
std::optional<Walk> fit_target(const TargetShape& target, TargetKind kind, const Shape& output,
                               const std::string& input_axes);

/// The channels of a target of values, for a model whose output has the extent of `positions`.
int64_t target_channels(const TargetShape& target, const Shape& positions, const std::string& input_axes);

}  // namespace hpctrain::data
