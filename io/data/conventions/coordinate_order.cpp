#include "io/data/conventions/coordinate_order.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "io/data/conventions/axis_order.hpp"

namespace hpctrain::data {
namespace {

void compare_coordinates(const StoredArray& array, std::optional<int> skipped, const std::vector<Dimension>& others,
                         const std::string& owner) {
  for (int axis = 0; axis < std::ssize(array.dimensions); ++axis) {
    const Dimension& ours = array.dimensions[axis];
    if (axis == skipped || ours.name.empty()) continue;
    const auto is_reordered = [&](const Dimension& theirs) {
      return usual_spelling(theirs.name) == usual_spelling(ours.name) &&
             theirs.coordinate.sorted == ours.coordinate.sorted && theirs.coordinate != ours.coordinate;
    };
    if (std::ranges::none_of(others, is_reordered)) continue;
    throw data_fault(array, fmt::format("its {} has the same values as that of {}, in another order", ours.name, owner),
                     fmt::format("Write the files with one order, as xarray's sortby(\"{}\") gives.", ours.name));
  }
}

}  // namespace

void check_coordinates(const StoredArray& array, const StoredArray& other) {
  compare_coordinates(array, std::nullopt, other.dimensions, place_of(other));
}

void check_sample_coordinates(const Shard& shard, const Shard& first) {
  compare_coordinates(shard.array, shard.sample_axis, first.array.dimensions, place_of(first.array));
}

void check_coordinates_as_trained(const Shard& shard, const config::DataAxes& trained) {
  std::vector<Dimension> dimensions(std::min(trained.input_dimensions.size(), trained.input_coordinates.size()));
  for (size_t axis = 0; axis < dimensions.size(); ++axis)
    dimensions[axis] = {.name = trained.input_dimensions[axis], .coordinate = trained.input_coordinates[axis]};
  compare_coordinates(shard.array, shard.sample_axis, dimensions, "the training files");
}

}  // namespace hpctrain::data
