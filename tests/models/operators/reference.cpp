#include "tests/models/operators/reference.hpp"

#include <algorithm>
#include <cmath>

namespace hpctrain::models::test::reference {
namespace {

Extent coordinates(int64_t index, const Extent& extent) {
  return {index / (extent.h * extent.w), index / extent.w % extent.h, index % extent.w};
}

/// Calls `visit(input position, place in the window, output position)` wherever a window lies on the input. Positions
/// count on through the samples.
template <typename Geometry, typename Visit>
void for_each_tap(const Geometry& geometry, int64_t samples, const Visit& visit) {
  const SlidingWindow& window = geometry.window;
  for (int64_t out = 0; out < samples * geometry.output.positions(); ++out) {
    const Extent at = coordinates(out % geometry.output.positions(), geometry.output.extent);
    for (int64_t tap = 0; tap < window.kernel.volume(); ++tap) {
      const Extent offset = coordinates(tap, window.kernel);
      int64_t in = out / geometry.output.positions();
      bool inside = true;
      for (int axis = 0; axis < 3; ++axis) {
        const int64_t i =
            at[axis] * window.stride[axis] + offset[axis] * window.dilation[axis] - window.padding_before[axis];
        inside = inside && i >= 0 && i < geometry.input.extent[axis];
        in = in * geometry.input.extent[axis] + i;
      }
      if (inside) visit(in, tap, out);
    }
  }
}

/// Calls `visit(index in x, index in the weights, index in y)` for each multiplication of a convolution.
template <typename Visit>
void for_each_product(const ConvGeometry& geometry, int64_t samples, const Visit& visit) {
  const int64_t inputs = geometry.input.channels / geometry.groups;
  const int64_t outputs = geometry.output.channels / geometry.groups;
  for_each_tap(geometry, samples, [&](int64_t in, int64_t tap, int64_t out) {
    for (int64_t k = 0; k < geometry.output.channels; ++k) {
      const int64_t x = in * geometry.input.channels + k / outputs * inputs;
      const int64_t weight = (k * geometry.window.kernel.volume() + tap) * inputs;
      for (int64_t c = 0; c < inputs; ++c) visit(x + c, weight + c, out * geometry.output.channels + k);
    }
  });
}

}  // namespace

ConvGeometry as_conv(const LinearGeometry& geometry) {
  return {.input = {.channels = geometry.inputs}, .output = {.channels = geometry.outputs}};
}

Values conv(const ConvGeometry& geometry, const Values& x, const Values& weights) {
  const int64_t samples = std::ssize(x) / geometry.input.elements();
  Values y(samples * geometry.output.elements());
  for_each_product(geometry, samples, [&](int64_t i, int64_t w, int64_t o) { y[o] += x[i] * weights[w]; });
  return y;
}

Values conv_dx(const ConvGeometry& geometry, const Values& dy, const Values& weights) {
  const int64_t samples = std::ssize(dy) / geometry.output.elements();
  Values dx(samples * geometry.input.elements());
  for_each_product(geometry, samples, [&](int64_t i, int64_t w, int64_t o) { dx[i] += dy[o] * weights[w]; });
  return dx;
}

Values conv_dweights(const ConvGeometry& geometry, const Values& x, const Values& dy) {
  const int64_t samples = std::ssize(x) / geometry.input.elements();
  Values dweights(geometry.weight_count());
  for_each_product(geometry, samples, [&](int64_t i, int64_t w, int64_t o) { dweights[w] += x[i] * dy[o]; });
  return dweights;
}

Pooled max_pool(const PoolGeometry& geometry, const Values& x) {
  const int64_t samples = std::ssize(x) / geometry.input.elements();
  const int64_t channels = geometry.input.channels;
  const int64_t count = samples * geometry.output.elements();
  Pooled pooled{Values(count), Values(count, -1)};
  for_each_tap(geometry, samples, [&](int64_t in, int64_t tap, int64_t out) {
    for (int64_t c = 0; c < channels; ++c) {
      const double value = x[in * channels + c];
      const int64_t o = out * channels + c;
      if (pooled.choices[o] < 0 || value > pooled.y[o] || std::isnan(value)) {
        pooled.y[o] = value;
        pooled.choices[o] = tap;
      }
    }
  });
  return pooled;
}

Values max_pool_dx(const PoolGeometry& geometry, const Values& dy, const Values& choices) {
  const int64_t samples = std::ssize(dy) / geometry.output.elements();
  const int64_t channels = geometry.input.channels;
  Values dx(samples * geometry.input.elements());
  for_each_tap(geometry, samples, [&](int64_t in, int64_t tap, int64_t out) {
    for (int64_t c = 0; c < channels; ++c) {
      if (choices[out * channels + c] == tap) dx[in * channels + c] += dy[out * channels + c];
    }
  });
  return dx;
}

Values sum_windows(const PoolGeometry& geometry, double factor, const Values& x) {
  const int64_t samples = std::ssize(x) / geometry.input.elements(), channels = geometry.input.channels;
  Values y(samples * geometry.output.elements());
  for_each_tap(geometry, samples, [&](int64_t in, int64_t /*tap*/, int64_t out) {
    for (int64_t c = 0; c < channels; ++c) y[out * channels + c] += factor * x[in * channels + c];
  });
  return y;
}

Values spread_windows(const PoolGeometry& geometry, double factor, const Values& dy) {
  const int64_t samples = std::ssize(dy) / geometry.output.elements(), channels = geometry.input.channels;
  Values dx(samples * geometry.input.elements());
  for_each_tap(geometry, samples, [&](int64_t in, int64_t /*tap*/, int64_t out) {
    for (int64_t c = 0; c < channels; ++c) dx[in * channels + c] += factor * dy[out * channels + c];
  });
  return dx;
}

Values global_avg_pool(const Shape& input, const Values& x) {
  Values y(x.size() / input.positions());
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    y[i / input.elements() * input.channels + i % input.channels] += x[i] / input.positions();
  }
  return y;
}

Values global_avg_pool_dx(const Shape& input, const Values& dy) {
  Values dx(dy.size() * input.positions());
  for (int64_t i = 0; i < std::ssize(dx); ++i) {
    dx[i] = dy[i / input.elements() * input.channels + i % input.channels] / input.positions();
  }
  return dx;
}

}  // namespace hpctrain::models::test::reference
