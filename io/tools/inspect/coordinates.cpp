#include "io/tools/inspect/coordinates.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>

#include "core/text.hpp"
#include "io/data/column.hpp"

namespace hpctrain::tools {
namespace {

std::vector<int64_t> sorted_long_sizes(const data::StoredArray& array) {
  std::vector<int64_t> sizes = array.shape;
  std::erase(sizes, 1);
  std::ranges::sort(sizes);
  return sizes;
}

/// Whether another dataset, not of targets, has all of its axes, and more.
bool spans_part_of_another(const SetDataset& dataset, const FileSet& set) {
  const std::vector<int64_t> ours = sorted_long_sizes(dataset.arrays.front());
  return !ours.empty() && std::ranges::any_of(set.datasets, [&](const SetDataset& other) {
    if (other.arrays.empty() || target_likeness(other.path) > 0) return false;
    const std::vector<int64_t> theirs = sorted_long_sizes(other.arrays.front());
    return theirs.size() > ours.size() && std::ranges::includes(theirs, ours);
  });
}

/// Returns the differences between its values, if they change along one axis alone, as a vector's or a meshgrid's do.
std::vector<double> steps_along_one_axis(const data::StoredArray& array) {
  constexpr int64_t most_values = 1 << 22;
  const int64_t count = data::product(array.shape);
  if (count > most_values) return {};
  std::vector<double> values(count);
  data::Column({data::Shard{array}})
      .read_unchecked({0, 0, 1}, ElementType::float64, reinterpret_cast<std::byte*>(values.data()));
  int64_t stride = count;
  for (const int64_t size : array.shape) {
    stride /= size;
    int64_t index = 0;
    while (index < count && values[index] == values[index / stride % size * stride]) ++index;
    if (index < count || size < 3) continue;
    std::vector<double> steps(size - 1);
    for (int64_t at = 1; at < size; ++at) steps[at - 1] = values[at * stride] - values[(at - 1) * stride];
    return steps;
  }
  return {};
}

/// An array that only repeats a vector, as a meshgrid does, is a coordinate whatever else the file holds.
bool runs_along_an_axis(const SetDataset& dataset, const FileSet& set) {
  const bool is_mesh = set.datasets.size() > 1 && sorted_long_sizes(dataset.arrays.front()).size() > 1;
  if (!is_mesh && !spans_part_of_another(dataset, set)) return false;
  const std::vector<double> steps = steps_along_one_axis(dataset.arrays.front());
  return !steps.empty() && std::ranges::all_of(steps, [&](double step) { return step * steps[0] > 0; });
}

/// A dataset named `grid` is data unless there is another array that it could be the grid of.
bool is_named_as_coordinate(const SetDataset& dataset, const FileSet& set) {
  const auto is_other_array = [&](const SetDataset& other) {
    return other.facts.shape.size() > 1 && target_likeness(other.path) <= 0 && !names_coordinate(other.path);
  };
  const bool is_lone_grid =
      names_grid(dataset.path) && dataset.facts.shape.size() > 1 && std::ranges::none_of(set.datasets, is_other_array);
  return names_coordinate(dataset.path) && !is_lone_grid;
}

/// `y` is as often the targets, which may be sorted, so it counts as an axis only if it does not run along the samples.
bool is_y_axis(const SetDataset& dataset, const FileSet& set) {
  const std::vector<int64_t> sizes = sorted_long_sizes(dataset.arrays.front());
  const auto has_it_later = [&](const SetDataset& other) {
    const std::vector<int64_t>& shape = other.facts.shape;
    return !other.facts.from_matlab && shape.size() > 1 && input_likeness(other.path) <= 0 &&
           std::find(shape.begin() + 1, shape.end(), sizes.back()) != shape.end();
  };
  const auto counts_inputs = [&](const SetDataset& other) {
    return !other.is_coordinate && input_likeness(other.path) > 0 && other.facts.shape.size() > 1 &&
           std::ranges::count(other.facts.shape, sizes.back()) == 1 &&
           (other.facts.shape[0] == sizes.back() || other.facts.from_matlab);
  };
  // Scattered points have an x and a y in no order.
  const auto is_its_x = [&](const SetDataset& other) {
    return axis_name_of(other.path) == "x" && other.facts.shape == dataset.facts.shape;
  };
  if (sizes.size() == 1 && std::ranges::any_of(set.datasets, is_its_x) &&
      std::ranges::any_of(set.datasets, has_it_later))
    return true;
  const auto is_x_axis = [](const SetDataset& other) { return other.is_coordinate && axis_name_of(other.path) == "x"; };
  return runs_along_an_axis(dataset, set) && std::ranges::none_of(set.datasets, counts_inputs) &&
         (std::ranges::any_of(set.datasets, is_x_axis) || std::ranges::any_of(set.datasets, has_it_later));
}

}  // namespace

void find_coordinates(FileSet& set) {
  std::set<std::string> listed;
  for (const SetDataset& dataset : set.datasets) {
    listed.insert(dataset.facts.coordinates.begin(), dataset.facts.coordinates.end());
  }
  for (SetDataset& dataset : set.datasets) {
    if (dataset.arrays.empty()) continue;
    const std::string axis = axis_name_of(dataset.path);
    // xarray lists labels among an array's coordinates.
    const bool may_be_targets = target_likeness(dataset.path) > 0 && axis.empty();
    const bool is_listed = listed.contains(std::filesystem::path(dataset.path).filename());
    dataset.is_coordinate = is_named_as_coordinate(dataset, set) ||
                            (!may_be_targets && (dataset.facts.is_coordinate || is_listed ||
                                                 (axis != "y" && runs_along_an_axis(dataset, set))));
  }
  for (SetDataset& dataset : set.datasets) {
    if (!dataset.arrays.empty() && axis_name_of(dataset.path) == "y") dataset.is_coordinate |= is_y_axis(dataset, set);
  }
}

}  // namespace hpctrain::tools
