#pragma once

#include <string>

#include "models/ir/geometry.hpp"
#include "tests/models/operators/values.hpp"

namespace hpctrain::models::test {

/// The output's shape follows from the rest, as in PyTorch.
ConvGeometry make_conv(const Shape& input, int64_t channels, const SlidingWindow& window, int64_t groups = 1);
PoolGeometry make_pool(const Shape& input, const SlidingWindow& window);

/// The same along each of the last `rank` axes.
SlidingWindow cubic_window(int rank, int64_t kernel, int64_t stride, int64_t padding);

ConvGeometry draw_conv(Draw& draw, int rank);
/// These may also have padding and strides beyond the kernel, be depthwise, or have a `deconv`'s output padding.
ConvGeometry draw_awkward_conv(Draw& draw, int rank);
PoolGeometry draw_pool(Draw& draw, int rank);

std::string describe(const ConvGeometry& geometry);
std::string describe(const LinearGeometry& geometry);
std::string describe(const PoolGeometry& geometry);

}  // namespace hpctrain::models::test
