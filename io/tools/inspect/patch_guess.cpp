#include "io/tools/inspect/patch_guess.hpp"

#include <algorithm>
#include <array>

#include "io/data/axes.hpp"
#include "io/data/conventions/axis_order.hpp"
#include "io/data/volumes/geometry.hpp"

namespace hpctrain::tools {
namespace {

/// The spatial shape of a sample in each file that was surveyed.
std::vector<Shape> sample_shapes(const Choice& choice, const std::vector<FileSet>& sets) {
  const std::string& axes = choice.readings.front().axes;
  const data::Shard first{choice.input->arrays.front(), data::find_axis(axes, 'N')};
  std::vector<Shape> shapes;
  for (const FileSet& set : sets) {
    for (const SetDataset& dataset : set.datasets) {
      if (dataset.path != choice.training.input && !(choice.validation && dataset.path == choice.validation->input))
        continue;
      for (const data::StoredArray& array : dataset.arrays) {
        if (array.shape.size() == axes.size())
          shapes.push_back(data::input_geometry(data::shard_like(array, first), axes).shape);
      }
    }
  }
  return shapes;
}

/// A U-Net halves its input several times.
int64_t rounded_down(int64_t size) {
  const int64_t unit = size >= 32 ? 16 : size >= 8 ? 8 : 1;
  return size / unit * unit;
}

}  // namespace

// As in nnU-Net, the patch starts from the median sample and shrinks along its longest axis.
std::vector<int64_t> guess_patch(const Choice& choice, const std::vector<FileSet>& sets) {
  constexpr std::array<int64_t, 4> most_positions_by_rank{1, 1 << 14, 1 << 18, 1 << 20};
  const Reading& reading = choice.readings.front();
  if (!reading.per_position || !choice.knows_axes()) return {};
  std::vector<Shape> shapes = sample_shapes(choice, sets);
  const Shape first = shapes.front();
  const int64_t most = most_positions_by_rank[first.rank];
  const bool all_alike = std::ranges::count(shapes, first.extent, &Shape::extent) == std::ssize(shapes);
  if (all_alike && !reading.is_volume && first.positions() <= 4 * most) return {};
  Extent patch;
  for (int axis = 0; axis < 3; ++axis) {
    std::ranges::sort(shapes, {}, [axis](const Shape& shape) { return shape.extent[axis]; });
    patch[axis] = rounded_down(shapes[(shapes.size() - 1) / 2].extent[axis]);
  }
  while (patch.volume() > most) {
    int64_t& longest = patch[patch.d >= std::max(patch.h, patch.w) ? 0 : patch.h >= patch.w ? 1 : 2];
    longest = rounded_down(longest - ceil_div(longest, 16));
  }
  return spatial_sizes(patch, first.rank);
}

}  // namespace hpctrain::tools
