#include "io/data/volumes/geometry.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/storage/box_copy.hpp"

namespace hpctrain::data {
namespace {

constexpr int channel_axis = 3;

Extent piece_size(const Geometry& geometry, const std::vector<int64_t>& chunk) {
  const int64_t most = std::max<int64_t>(1, (int64_t{1} << 21) / geometry.shape.channels);
  const Extent& extent = geometry.shape.extent;
  Extent size;
  for (int axis = 0; axis < 3 && !chunk.empty(); ++axis) {
    if (const std::optional<int> stored = geometry.axes[axis]) size[axis] = std::min(chunk[*stored], extent[axis]);
  }
  if (size.volume() > 4 * most) size = {};
  std::array innermost_first{0, 1, 2};
  std::ranges::sort(innermost_first, std::greater(), [&](int axis) { return geometry.axes[axis].value_or(-1); });
  for (const int axis : innermost_first)
    size[axis] = std::min(extent[axis], size[axis] * std::max<int64_t>(1, most / size.volume()));
  return size;
}

Error target_misfit(const Shard& target, const Shard& input) {
  if (target.sample_elements() == 1) {
    return {ExitCode::bad_config,
            place_of(target.array) + ": a sample has one target, but data.patch needs one for each position",
            "Take data.patch out, or set data.target to the masks."};
  }
  return data_fault(
      target.array,
      fmt::format("its size is {}, but that of {} is {}", shape_text(target.sample_shape()), place_of(input.array),
                  shape_text(input.sample_shape())),
      "With data.patch each position needs a label or values. Write both on one grid, or set data.target_axes.");
}

Geometry target_geometry(const Shard& target, const TargetShape& shape, TargetKind kind, const Shard& input,
                         const std::string& input_axes) {
  Geometry geometry{input_geometry(input, input_axes).shape};
  geometry.shape.channels = kind == TargetKind::labels ? 1 : target_channels(shape, geometry.shape, input_axes);
  const std::optional<Walk> walk = fit_target(shape, kind, geometry.shape, input_axes);
  if (!walk) throw target_misfit(target, input);
  // No two axes that are longer than 1 have the same stride.
  int64_t stride = target.sample_elements();
  for (const int stored : target.read_axes()) {
    if (target.array.shape[stored] == 1) continue;
    stride /= target.array.shape[stored];
    geometry.axes.at(std::ranges::find(walk->strides, stride) - walk->strides.begin()) = stored;
  }
  return geometry;
}

}  // namespace

Rows Geometry::rows_of(const Shard& shard, const Part& part) const {
  Box box = box_of_rows(shard, part.row, 1);
  for (int axis = 0; axis < 3; ++axis) {
    if (const std::optional<int> stored = axes[axis]) {
      box.corner[*stored] = part.roi.corner[axis];
      box.sizes[*stored] = part.roi.size[axis];
    }
  }
  return {part.shard, part.row, 1, std::move(box)};
}

Walk Geometry::walk_of(const Box& box) const {
  Walk walk;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const std::optional<int> stored = axes[axis];
    walk.sizes[axis] = stored ? box.sizes[*stored] : 1;
    walk.strides[axis] = product({box.sizes.begin() + stored.value_or(-1) + 1, box.sizes.end()});
  }
  return walk;
}

std::vector<Roi> Geometry::pieces(const Shard& shard) const {
  const Extent size = piece_size(*this, shard.array.chunk);
  std::vector<Roi> all;
  for (int64_t d = 0; d < shape.extent.d; d += size.d) {
    for (int64_t h = 0; h < shape.extent.h; h += size.h) {
      for (int64_t w = 0; w < shape.extent.w; w += size.w)
        all.push_back(intersection({{d, h, w}, size}, whole_roi(shape.extent)));
    }
  }
  return all;
}

Geometry input_geometry(const Shard& shard, const std::string& axes) {
  const std::string letters = sample_axes(axes);
  const std::vector<int> stored = shard.read_axes();
  Geometry geometry;
  geometry.shape.rank = static_cast<int>(std::ssize(letters) - std::ranges::count(letters, 'C'));
  // MATLAB drops leading axes of length 1, so the letters are matched from the end.
  for (size_t back = 1; back <= std::min(stored.size(), letters.size()); ++back) {
    const int axis = find_axis("DHW", letters[letters.size() - back]).value_or(channel_axis);
    const int place = stored[stored.size() - back];
    geometry.axes[axis] = place;
    (axis == channel_axis ? geometry.shape.channels : geometry.shape.extent[axis]) = shard.array.shape[place];
  }
  return geometry;
}

std::vector<Geometry> target_geometries(const ShardIndex& index, const std::vector<Shard>& inputs, TargetKind kind) {
  std::vector<Geometry> all;
  for (size_t shard = 0; shard < index.target_shapes.size(); ++shard) {
    const Shard& target = index.targets[shard];
    all.push_back(target_geometry(target, index.target_shapes[shard], kind, inputs[shard], index.input_axes));
    if (all.back().shape.channels == all.front().shape.channels) continue;
    throw data_fault(target.array,
                     fmt::format("it has {}, but {} has {}", counted(all.back().shape.channels, "channel"),
                                 index.targets.front().array.file, all.front().shape.channels),
                     "Narrow the pattern, or write the odd one again.");
  }
  return all;
}

}  // namespace hpctrain::data
