#include "tests/models/operators/geometries.hpp"

#include <algorithm>

#include "models/backends/conv_slices.hpp"

namespace hpctrain::models::test {
namespace {

int64_t both_paddings(const SlidingWindow& window, int axis) {
  return window.padding_before[axis] + window.padding_after[axis];
}

Shape windowed(const Shape& input, int64_t channels, const SlidingWindow& window) {
  Shape output{.channels = channels, .rank = input.rank};
  for (int axis = 0; axis < 3; ++axis) {
    const int64_t slack = input.extent[axis] + both_paddings(window, axis) - reach(window, axis);
    output.extent[axis] = slack / window.stride[axis] + 1;
  }
  return output;
}

/// Makes the input long enough for at least one window.
void fit_input(Draw& draw, const SlidingWindow& window, Shape& input) {
  for (int axis = 3 - input.rank; axis < 3; ++axis) {
    const int64_t shortest = std::max<int64_t>(1, reach(window, axis) - both_paddings(window, axis));
    input.extent[axis] = shortest + draw.between(0, 12 / input.rank - 1);
  }
}

std::string describe_window(const SlidingWindow& window) {
  const auto sizes = [](const Extent& extent) {
    return std::to_string(extent.d) + "x" + std::to_string(extent.h) + "x" + std::to_string(extent.w);
  };
  return " kernel=" + sizes(window.kernel) + " stride=" + sizes(window.stride) + " dilation=" + sizes(window.dilation) +
         " padding=" + sizes(window.padding_before) + "/" + sizes(window.padding_after);
}

}  // namespace

ConvGeometry make_conv(const Shape& input, int64_t channels, const SlidingWindow& window, int64_t groups) {
  return {input, windowed(input, channels, window), window, groups};
}

PoolGeometry make_pool(const Shape& input, const SlidingWindow& window) {
  return {input, windowed(input, input.channels, window), window};
}

SlidingWindow cubic_window(int rank, int64_t kernel, int64_t stride, int64_t padding) {
  SlidingWindow window;
  for (int axis = 3 - rank; axis < 3; ++axis) {
    window.kernel[axis] = kernel;
    window.stride[axis] = stride;
    window.padding_before[axis] = window.padding_after[axis] = padding;
  }
  return window;
}

ConvGeometry draw_conv(Draw& draw, int rank) {
  const bool same = draw.between(0, 2) == 0;
  SlidingWindow window;
  for (int axis = 3 - rank; axis < 3; ++axis) {
    window.kernel[axis] = draw.between(1, 6 - rank);
    window.dilation[axis] = draw.one_of({1, 1, 2});
    window.stride[axis] = same ? 1 : draw.one_of({1, 1, 2, 3});
    const int64_t padding = same ? reach(window, axis) - 1 : 2 * draw.between(0, window.kernel[axis] / 2);
    window.padding_before[axis] = padding / 2;
    window.padding_after[axis] = padding - padding / 2;
  }
  const int64_t groups = draw.one_of({1, 1, 2, 3});
  Shape input{.channels = groups * draw.one_of({1, 2, 3, 8}), .rank = rank};
  fit_input(draw, window, input);
  return make_conv(input, groups * draw.one_of({1, 2, 5, 8}), window, groups);
}

ConvGeometry draw_awkward_conv(Draw& draw, int rank) {
  SlidingWindow window;
  for (int axis = 3 - rank; axis < 3; ++axis) {
    const int64_t kernel = window.kernel[axis] = draw.between(1, 6 - rank);
    const int64_t stride = window.stride[axis] = draw.one_of({1, 1, 2, 2, kernel + 1});
    const int64_t dilation = window.dilation[axis] = draw.one_of({1, 1, 1, 2, 3});
    const int64_t padding = draw.one_of({0, 0, 1, kernel / 2, kernel + 1});
    window.padding_before[axis] = window.padding_after[axis] = padding;
    if (dilation > stride) window.padding_after[axis] -= draw.between(0, std::min(padding, dilation - stride));
  }
  const bool depthwise = draw.between(0, 3) == 0;
  const int64_t groups = depthwise ? draw.one_of({4, 16, 20}) : draw.one_of({1, 1, 1, 2});
  Shape input{.channels = groups * (depthwise ? 1 : draw.one_of({1, 3, 8, 16, 17})), .rank = rank};
  fit_input(draw, window, input);
  const int64_t channels = groups * (depthwise ? draw.one_of({1, 1, 2}) : draw.one_of({1, 4, 16, 18}));
  return make_conv(input, channels, window, groups);
}

PoolGeometry draw_pool(Draw& draw, int rank) {
  SlidingWindow window;
  for (int axis = 3 - rank; axis < 3; ++axis) {
    window.kernel[axis] = draw.between(1, 6 - rank);
    window.stride[axis] = draw.coin() ? window.kernel[axis] : draw.between(1, 3);
    window.padding_before[axis] = window.padding_after[axis] = draw.between(0, window.kernel[axis] / 2);
  }
  Shape input = draw.shape(rank);
  fit_input(draw, window, input);
  return make_pool(input, window);
}

std::string describe(const ConvGeometry& geometry) {
  return "conv " + to_string(geometry.input) + " to " + to_string(geometry.output) + describe_window(geometry.window) +
         " groups=" + std::to_string(geometry.groups);
}

std::string describe(const LinearGeometry& geometry) {
  return "linear " + std::to_string(geometry.inputs) + " to " + std::to_string(geometry.outputs);
}

std::string describe(const PoolGeometry& geometry) {
  return "pool " + to_string(geometry.input) + " to " + to_string(geometry.output) + describe_window(geometry.window);
}

}  // namespace hpctrain::models::test
