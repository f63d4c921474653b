#include "models/ops/resize.hpp"

#include <algorithm>
#include <cmath>

namespace hpctrain::models::ops {
namespace {

/// Keys's cubic convolution kernel, with PyTorch's a = -0.75.
double cubic_weight(double distance) {
  constexpr double a = -0.75;
  const double x = std::abs(distance);
  return x <= 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

}  // namespace

Taps interpolation_taps(int64_t from, int64_t to, const Interpolation& how) {
  using Mode = Interpolation::Mode;
  const double step = how.factor ? 1 / *how.factor : static_cast<double>(from) / to;
  Taps map{from};
  const auto add = [&](double index, double weight) {
    map.add(static_cast<int64_t>(std::clamp<double>(index, 0, from - 1)), weight);
  };
  for (int64_t index = 0; index < to; map.end_row(), ++index) {
    if (how.mode == Mode::nearest || how.mode == Mode::nearest_exact) {
      // PyTorch picks the neighbour in float32, which at times is another than in exact arithmetic.
      add(std::floor((index + (how.mode == Mode::nearest ? 0.0F : 0.5F)) * static_cast<float>(step)), 1);
      continue;
    }
    const double place =
        how.aligns_corners ? index * (from - 1.0) / std::max<int64_t>(to - 1, 1) : (index + 0.5) * step - 0.5;
    const int reach = how.mode == Mode::cubic ? 2 : 1;
    for (int offset = 1 - reach; offset <= reach; ++offset) {
      const double source = std::floor(place) + offset;
      add(source, how.mode == Mode::cubic ? cubic_weight(place - source) : 1 - std::abs(place - source));
    }
  }
  return map;
}

Value Resize::define(LayerSpec& layer) {
  Graph& graph = layer.graph();
  const std::optional<Extent> like = layer.take_extent_to_match(
      {"must say in one way what size to give",
       "Write resize 64x64 or resize size=64x64, or resize from=a,b for a at the size of b."});
  const Shape input = layer.spatial_input_shape();
  const Extent size = like                 ? *like
                      : layer.has_number() ? layer.size_number("size", input.rank)
                                           : layer.sizes("size", input.rank, {}, 1);
  const Interpolation how{static_cast<Interpolation::Mode>(layer.word("mode", {"nearest", "linear"})),
                          layer.flag("align_corners", false)};
  Value x = layer.input();
  for (int axis = 3 - input.rank; axis < 3; ++axis) {
    if (size[axis] == input.extent[axis]) continue;
    x = resample(graph, x, axis + input.rank - 1, interpolation_taps(input.extent[axis], size[axis], how));
  }
  return x;
}

}  // namespace hpctrain::models::ops
