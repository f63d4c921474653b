#include "runtime/outputs/blender.hpp"

#include <algorithm>
#include <cmath>

namespace hpctrain::outputs {
namespace {

constexpr int64_t values_in_a_task = 1 << 16;
constexpr int64_t values_emitted_at_once = 1 << 20;

/// As MONAI's: a Gaussian with a deviation of an eighth of the tile, and a floor that keeps the corners from vanishing.
std::vector<float> gaussian_weights(const Extent& size) {
  std::array<std::vector<double>, 3> along;
  for (int axis = 0; axis < 3; ++axis) {
    const auto length = static_cast<double>(size[axis]);
    for (int64_t at = 0; at < size[axis]; ++at)
      along[axis].push_back(std::exp(-0.5 * std::pow((static_cast<double>(at) - (length - 1) / 2) / (length / 8), 2)));
  }
  std::vector<float> weights;
  weights.reserve(size.volume());
  for_each_line(whole_roi(size), [&](int64_t d, int64_t h) {
    for (const double factor : along[2])
      weights.push_back(static_cast<float>(std::max(along[0][d] * along[1][h] * factor, 1e-3)));
  });
  return weights;
}

/// Calls `function(channels)` with a constant for the usual few, whose loops would otherwise be too short to vectorise.
template <typename Function>
void with_channels(int64_t channels, Function function) {
  switch (channels) {
    case 1: return function(std::integral_constant<int64_t, 1>());
    case 2: return function(std::integral_constant<int64_t, 2>());
    case 3: return function(std::integral_constant<int64_t, 3>());
    case 4: return function(std::integral_constant<int64_t, 4>());
    default: return function(channels);
  }
}

/// A vector that grows would hold its old values beside the new for a moment.
void make_room(std::vector<float>& zeros, int64_t count) {
  if (std::ssize(zeros) >= count) return;
  zeros = std::vector<float>();
  zeros.resize(count);
}

}  // namespace

Blender::Blender(const Shape& tile, int threads, ThreadStarter& starter)
    : tile_(tile), tile_weights_(gaussian_weights(tile.extent)), pool_(threads, starter) {}

void Blender::add(const data::Sweep& sweep, int64_t index, const float* values, RegionSink& sink) {
  const data::Tiling& tiling = *sweep.tiling;
  if (index == 0) begin(sweep);
  const Extent tile = tiling.tile_at(sweep.tiles, index);
  accumulate({tiling.corner_of(tile), tile_.extent}, values);
  if (tile.w + 1 < sweep.tiles.end(2)) return;
  const Roi row = intersection({{tile.d, tile.h, 0}, {1, 1, tile.w + 1}}, sweep.cells);
  if (row.size.volume() == 0) return;
  emit(sweep.sample, tiling.positions_of(row), sink);
  const auto [along, across, width] = tiling.order();
  if (row.end(across) == sweep.cells.end(across))
    sink.finish(sweep.first_slab + row.end(along) - sweep.cells.corner[along]);
}

// Every sum is zero again once a sweep has ended.
void Blender::begin(const data::Sweep& sweep) {
  const int along = sweep.tiling->order()[0];
  region_ = sweep.tiling->positions_of(sweep.cells);
  ring_ = region_.size;
  ring_[along] = std::min(ring_[along], tile_.extent[along]);
  make_room(sums_, ring_.volume() * tile_.channels);
  make_room(weights_, ring_.volume());
}

int64_t Blender::place_of(int64_t d, int64_t h, int64_t w) const {
  return whole_roi(ring_).index_of(d % ring_.d, h % ring_.h, w - region_.corner.w);
}

template <typename Visit>
void Blender::share_lines(const Roi& roi, Visit visit) {
  const int64_t lines = roi.size.d * roi.size.h;
  const int64_t step = ceil_div(values_in_a_task, roi.size.w * tile_.channels);
  pool_.run(ceil_div(lines, step), [&](int64_t task) {
    with_channels(tile_.channels, [&](auto channels) {
      for (int64_t line = task * step; line < std::min(lines, (task + 1) * step); ++line)
        visit(roi.corner.d + line / roi.size.h, roi.corner.h + line % roi.size.h, channels);
    });
  });
}

void Blender::accumulate(const Roi& tile, const float* values) {
  const Roi part = intersection(tile, region_);
  share_lines(part, [&](int64_t d, int64_t h, auto channels) {
    const int64_t from = tile.index_of(d, h, part.corner.w), to = place_of(d, h, part.corner.w);
    const float* __restrict line = values + from * channels;
    const float* __restrict line_weights = &tile_weights_[from];
    float* __restrict sums = &sums_[to * channels];
    float* __restrict weights = &weights_[to];
    for (int64_t w = 0; w < part.size.w; ++w) {
      weights[w] += line_weights[w];
      for (int64_t c = 0; c < channels; ++c) sums[w * channels + c] += line_weights[w] * line[w * channels + c];
    }
  });
}

void Blender::emit(int64_t sample, const Roi& roi, RegionSink& sink) {
  const int64_t planes = ceil_div(values_emitted_at_once, roi.size.h * roi.size.w * tile_.channels);
  for (int64_t first = roi.corner.d; first < roi.end(0); first += planes) {
    Roi part = roi;
    part.set_range(0, first, std::min(first + planes, roi.end(0)));
    means_.resize(part.size.volume() * tile_.channels);
    share_lines(part, [&](int64_t d, int64_t h, auto channels) {
      const int64_t from = place_of(d, h, part.corner.w);
      float* __restrict sums = &sums_[from * channels];
      float* __restrict weights = &weights_[from];
      float* __restrict means = &means_[part.index_of(d, h, part.corner.w) * channels];
      for (int64_t w = 0; w < part.size.w; ++w) {
        for (int64_t c = 0; c < channels; ++c) means[w * channels + c] = sums[w * channels + c] / weights[w];
      }
      std::fill_n(sums, part.size.w * channels, 0);
      std::fill_n(weights, part.size.w, 0);
    });
    sink.take(sample, part, means_);
  }
}

}  // namespace hpctrain::outputs
