#include "io/data/conventions/axis_order.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "io/data/axes.hpp"

namespace hpctrain::data {
namespace {

constexpr int no_axis = -1;

Error axes_in_doubt(const StoredArray& array, const std::string& problem, std::string_view key,
                    const std::string& choices) {
  return {key.starts_with("--") ? ExitCode::usage : ExitCode::bad_config, place_of(array) + ": " + problem,
          fmt::format("Set {} to {}.", key, choices)};
}

bool has_reversed_positions(const std::string& axes) { return find_axis(axes, 'H') && axes.find('W') < axes.find('H'); }

/// Returns, for each of `rank` axes, the one among `others` that has its name, or `no_axis`.
std::vector<int> axes_by_name(const std::vector<Dimension>& dimensions, size_t rank, std::vector<Dimension> others) {
  std::vector<int> axes(rank, no_axis);
  for (const bool exactly : {true, false}) {
    for (size_t axis = 0; axis < dimensions.size(); ++axis) {
      const std::string& name = dimensions[axis].name;
      if (name.empty() || axes[axis] != no_axis) continue;
      const auto found = std::ranges::find_if(others, [&](const Dimension& other) {
        return exactly ? other.name == name : usual_spelling(other.name) == usual_spelling(name);
      });
      if (found == others.end()) continue;
      axes[axis] = static_cast<int>(found - others.begin());
      found->name.clear();
    }
  }
  return axes;
}

std::vector<int> axes_by_name(const StoredArray& array, const StoredArray& other) {
  return axes_by_name(array.dimensions, array.shape.size(), other.dimensions);
}

bool is_named_axis(int axis) { return axis != no_axis; }

std::optional<int> place_among(const std::vector<int>& axes, std::optional<int> axis) {
  const auto found = std::ranges::find(axes, axis);
  return found == axes.end() ? std::nullopt : std::optional<int>(found - axes.begin());
}

std::vector<int> with_the_rest_in_order(std::vector<int> axes) {
  int next = 0;
  for (int& axis : axes) {
    while (place_among(axes, next)) ++next;
    if (axis == no_axis) axis = next;
  }
  return axes;
}

void read_in_order(Shard& shard, std::vector<int> order) {
  if (!std::ranges::is_sorted(order)) shard.axis_order = std::move(order);
}

std::optional<std::string> axes_as_trained(const StoredArray& array, const config::DataAxes& trained) {
  if (trained.input.empty()) return std::nullopt;
  std::vector<Dimension> names;
  for (const std::string& name : trained.input_dimensions) names.push_back({name});
  names.resize(trained.input.size());
  const std::vector<int> axes = axes_by_name(array.dimensions, array.shape.size(), names);
  if (axes.size() != trained.input.size() && !std::ranges::all_of(axes, is_named_axis)) return std::nullopt;
  std::string letters;
  for (const int axis : with_the_rest_in_order(axes)) letters += trained.input[axis];
  return letters;
}

/// N is first, unless the target shares only one dimension with the input, or spatial dimensions come before time.
int sample_axis_by_name(const StoredArray& input, const StoredArray* target) {
  std::vector<int> shared = target ? axes_by_name(*target, input) : std::vector<int>{};
  std::erase(shared, no_axis);
  const std::vector<Dimension>& dimensions = input.dimensions;
  // A target may have a sample dimension of its own, and share only the channels.
  if (shared.size() == 1 && (target->shape.size() == 1 || target->shape[0] != input.shape[0])) return shared[0];
  if (dimensions.size() < 3 || std::ranges::count(dimensions, true, &Dimension::is_time) != 1) return 0;
  const std::string first = usual_spelling(dimensions[0].name);
  if (first != "lat" && first != "lon" && first != "x" && first != "y") return 0;
  return static_cast<int>(std::ranges::find(dimensions, true, &Dimension::is_time) - dimensions.begin());
}

std::optional<std::string> netcdf_axes(const StoredArray& input, const StoredArray* target, std::string_view key) {
  const int samples = sample_axis_by_name(input, target);
  if (samples == 0) return std::nullopt;
  std::vector<int64_t> shape = input.shape;
  std::rotate(shape.begin(), shape.begin() + samples, shape.begin() + samples + 1);
  if (const std::optional<std::string> axes = guess_axes(shape)) return axes->substr(1).insert(samples, "N");
  throw axes_in_doubt(input,
                      fmt::format("its samples lie along {}, but the shape {} does not tell which axis holds channels",
                                  input.dimensions[samples].name, shape_text(input.shape)),
                      key, "a letter from NCDHW for each stored axis");
}

std::optional<std::string> matrix_axes(const StoredArray& input, const StoredArray* target) {
  if (target == nullptr || input.shape.size() != 2) return std::nullopt;
  const auto is_length = [&](int64_t size) {
    return size == 1 ? product(target->shape) == 1 : std::ranges::count(target->shape, size) > 0;
  };
  if (product(input.shape) == 1) return "NC";
  if (is_length(input.shape[0]) == is_length(input.shape[1])) return std::nullopt;
  return is_length(input.shape[0]) ? "NC" : "CN";
}

/// MATLAB's order is H x W (x D) x C x N, which HDF5 shows in reverse.
std::string matlab_axes(std::span<const InputAndTarget> files, const config::DataAxes& trained, std::string_view key) {
  const auto [input, target] = files.front();
  const std::vector<int64_t>& shape = input->shape;
  if (shape.size() == 1) return "N";
  if (shape.size() > 3) return shape.size() == 4 ? "NCWH" : "NCDWH";
  if (shape.size() == 3) {
    // MATLAB drops a last axis of length 1, so this may be one image with channels.
    const bool one_image = target ? product(target->shape) == 1 : trained.input == "NCWH" && shape[0] <= 4;
    return one_image ? "CWH" : "NWH";
  }
  for (const InputAndTarget& file : files) {
    if (const auto axes = matrix_axes(*file.input, file.target)) return *axes;
  }
  if (trained.input.size() == 2) {
    if (!is_reversed_from_training(*input, trained)) return trained.input;
    const bool in_rows = shape[0] == trained.sample_values;
    if (product(shape) == 1) return trained.input;
    if (in_rows != (shape[1] == trained.sample_values))
      return in_rows ? std::string{trained.input[1], 'N'} : trained.input;
    if (trained.stated) {
      throw axes_in_doubt(*input,
                          "it is a MATLAB matrix, and the training files do not tell which axis holds its samples", key,
                          "CN if each of its rows is a sample; if each column is, pack it with --input-axes NC");
    }
  }
  throw axes_in_doubt(*input,
                      fmt::format("it is a MATLAB matrix of {} x {}, and {} which axis holds the samples", shape[1],
                                  shape[0], target ? "the target's length does not tell" : "no target tells"),
                      key, "CN if each of its rows is a sample, or to NC if each column is");
}

/// Transposes a per-position target, whose stored axes are `axes`, into the input's order.
Shard in_order_of_input(const StoredArray& target, const std::string& axes, const std::string& input_axes) {
  std::string wanted = sample_axes(input_axes);
  if (!find_axis(wanted, 'C')) wanted.insert(0, "C");
  std::vector<int> order;
  for (const char letter : wanted) {
    if (const auto axis = find_axis(axes, letter)) order.push_back(*axis);
  }
  Shard shard{target, find_axis(axes, 'N')};
  read_in_order(shard, order);
  return shard;
}

/// A per-position target that is not from MATLAB has the usual order if its shape allows, even beside a MATLAB input.
std::optional<AlignedTarget> align_plain_target(const StoredArray& target, const Shard& input,
                                                const std::string& input_axes) {
  if (!input.array.from_matlab || !has_reversed_positions(input_axes)) return std::nullopt;
  std::string read_letters = input_axes;
  std::erase(read_letters, 'N');
  const std::vector<int64_t> sizes = input.sample_shape();
  if (sizes.size() != read_letters.size()) return std::nullopt;
  const auto size_along = [&](char letter) { return letter == 'N' ? input.rows() : sizes[read_letters.find(letter)]; };
  const std::string samples = input.sample_axis ? "N" : "";
  const std::string positions = find_axis(input_axes, 'D') ? "DHW" : "HW";
  for (const std::string& letters : {positions, "C" + positions, positions + "C"}) {
    const std::string axes = samples + letters;
    bool fits = axes.size() == target.shape.size();
    // Where N is first, the targets may be split into files differently from the inputs.
    for (size_t axis = input.sample_axis == 0 ? 1 : 0; fits && axis < axes.size(); ++axis)
      fits = axes[axis] == 'C' || target.shape[axis] == size_along(axes[axis]);
    if (fits) return AlignedTarget{in_order_of_input(target, axes, input_axes)};
  }
  return std::nullopt;
}

std::optional<AlignedTarget> align_matlab_target(const StoredArray& target, const Shard& input,
                                                 const std::string& input_axes, const Shard* first,
                                                 std::string_view key) {
  const std::vector<int64_t>& shape = target.shape;
  const auto long_axes = std::ranges::count_if(shape, [](int64_t size) { return size > 1; });
  if (shape.size() == 2 && long_axes == 2 && input.sample_axis) {
    if (shape[0] != shape[1]) return AlignedTarget{{target, shape[1] == input.rows() ? 1 : 0}};
    if (first != nullptr && first->array.shape.size() == 2) return AlignedTarget{{target, first->sample_axis}};
    throw axes_in_doubt(target, "it is a square MATLAB matrix, so its shape does not tell which axis holds the samples",
                        key, "CN if each of its rows is a sample, or to NC if each column is");
  }
  // A MATLAB mask beside a MATLAB input has that input's order already.
  if (input.array.from_matlab || input.sample_axis != 0 || !find_axis(input_axes, 'H')) return std::nullopt;
  const std::string positions = find_axis(input_axes, 'D') ? "DWH" : "WH";
  const std::string axes = (shape.size() == positions.size() + 2 ? "NC" : "N") + positions;
  if (axes.size() != shape.size() || shape.back() == 1) return std::nullopt;
  return AlignedTarget{in_order_of_input(target, axes, input_axes)};
}

/// Returns the target's sample axis. `theirs` gives, for each of its axes, the input's axis of the same name.
std::optional<int> named_sample_axis(const StoredArray& target, const Shard& input, const std::vector<int>& theirs) {
  if (!input.sample_axis) return std::nullopt;
  if (const auto axis = place_among(theirs, input.sample_axis)) return axis;
  for (int axis = 0; axis < std::ssize(theirs); ++axis) {
    if (theirs[axis] == no_axis && target.shape[axis] == input.rows()) return axis;
  }
  if (input.rows() == 1) return std::nullopt;
  if (const auto axis = place_among(theirs, no_axis)) return axis;
  throw data_fault(target,
                   fmt::format("it lacks the dimension {}, along which {} has its samples",
                               input.array.dimensions[*input.sample_axis].name, place_of(input.array)),
                   "Each sample needs one target. If the axes were misread, state the input's.");
}

/// Puts the dimensions that the target shares with the input in the input's order. If those are all the input's spatial
/// axes, one further dimension is the channels, and goes where the input has its own.
AlignedTarget align_named_target(const StoredArray& target, const Shard& input, const std::string& input_axes) {
  const std::vector<int> theirs = axes_by_name(target, input.array);
  AlignedTarget aligned{{target, named_sample_axis(target, input, theirs)}};
  std::string letters = input_axes;
  std::erase(letters, 'N');
  const std::vector<int> input_order = input.read_axes();
  std::vector<int> order = aligned.shard.read_axes();
  std::vector<int> shared;
  std::string axes(target.shape.size(), 'N');
  bool has_positions = letters.find_first_of("DHW") != std::string::npos;
  size_t channel_place = input_axes.size() > 1 && input_axes.back() == 'N' ? order.size() : 0;
  for (size_t place = 0; place < input_order.size(); ++place) {
    const std::optional<int> axis = place_among(theirs, input_order[place]);
    if (letters[place] == 'C') channel_place = shared.size();
    has_positions &= axis || letters[place] == 'C' || input.array.shape[input_order[place]] == 1;
    if (!axis) continue;
    shared.push_back(*axis);
    axes[*axis] = letters[place];
  }
  auto next = shared.begin();
  std::vector<int> own;
  for (int& axis : order) {
    if (theirs[axis] != no_axis) {
      axis = *next++;
    } else if (target.shape[axis] > 1) {
      own.push_back(axis);
    }
  }
  if (has_positions && own.size() == 1 && !find_axis(axes, 'C')) {
    std::erase(order, own[0]);
    const auto before = channel_place < shared.size() ? std::ranges::find(order, shared[channel_place]) : order.end();
    order.insert(before, own[0]);
    axes[own[0]] = 'C';
  }
  if (has_positions && std::ranges::count(axes, 'N') == (aligned.shard.sample_axis ? 1 : 0)) aligned.axes = axes;
  read_in_order(aligned.shard, order);
  return aligned;
}

}  // namespace

std::string usual_spelling(const std::string& name) {
  const std::string lower = lower_case(name);
  return lower == "latitude" ? "lat" : lower == "longitude" ? "lon" : lower;
}

std::vector<int> match_axes(const StoredArray& array, const StoredArray& other) {
  return with_the_rest_in_order(axes_by_name(array, other));
}

bool share_dimensions(const StoredArray& array, const StoredArray& other) {
  return array.shape.size() == other.shape.size() && std::ranges::any_of(axes_by_name(array, other), is_named_axis);
}

Shard shard_like(StoredArray array, const Shard& first) {
  Shard shard{std::move(array)};
  if (shard.array.shape.size() != first.array.shape.size()) return shard;
  const std::vector<int> theirs = match_axes(shard.array, first.array);
  shard.sample_axis = place_among(theirs, first.sample_axis);
  std::vector<int> order;
  for (const int axis : first.read_axes()) order.push_back(place_among(theirs, axis).value_or(0));
  read_in_order(shard, order);
  return shard;
}

bool has_samples_like(const Shard& shard, const Shard& first) {
  std::vector<int64_t> shape = shard.sample_shape();
  const size_t rank = first.array.shape.size();
  if (shard.array.shape.size() == rank) return shape == first.sample_shape();
  // MATLAB drops its last axes if they have length 1, as N has in a file of one sample.
  if (!shard.array.from_matlab || first.sample_axis != 0 || shape.size() > rank) return false;
  shape.insert(shape.begin(), rank - 1 - shape.size(), 1);
  return shape == first.sample_shape();
}

void check_same_order(const StoredArray& array, const StoredArray& first) {
  if (!array.axes.empty() || !first.axes.empty() || array.from_matlab == first.from_matlab) return;
  const auto order = [](const StoredArray& one) { return one.from_matlab ? "MATLAB's" : "the usual"; };
  throw data_fault(array, fmt::format("it has {} order of axes, but {} has {}", order(array), first.file, order(first)),
                   "Narrow the pattern, or state the axes if the files are stored alike.");
}

bool is_transposed_from_training(const StoredArray& array, const config::DataAxes& trained) {
  std::vector<Dimension> names;
  for (const std::string& name : trained.input_dimensions) names.push_back({name});
  const std::vector<int> axes = axes_by_name(array.dimensions, array.shape.size(), names);
  return axes.size() == names.size() && std::ranges::all_of(axes, is_named_axis) && !std::ranges::is_sorted(axes);
}

bool is_reversed_from_training(const StoredArray& array, const config::DataAxes& trained) {
  if (array.conventions == config::Conventions::basic) return false;
  if (trained.from_matlab.value_or(array.from_matlab) == array.from_matlab) return false;
  const bool reversed =
      has_reversed_positions(trained.input) || (trained.input.size() > 1 && trained.input.back() == 'N');
  return reversed != array.from_matlab;
}

void check_letters_as_trained(const StoredArray& array, const std::string& axes, const config::DataAxes& trained) {
  const auto was_trained = [&](const Dimension& dimension) {
    return !dimension.name.empty() && std::ranges::count(trained.input_dimensions, dimension.name) == 1;
  };
  if (array.dimensions.empty() || !std::ranges::all_of(array.dimensions, was_trained)) return;
  const std::string wanted = axes_as_trained(array, trained).value_or(axes);
  if (wanted == axes) return;
  throw data_fault(array, fmt::format("its attribute axes = {}, but its dimensions were {} in training", axes, wanted),
                   fmt::format("Correct the attribute, or pack its source again with --input-axes {}.", wanted));
}

std::optional<std::string> conventional_axes(std::span<const InputAndTarget> files, const config::DataAxes& trained,
                                             std::string_view key) {
  const auto [input, target] = files.front();
  if (input->from_matlab) return matlab_axes(files, trained, key);
  if (is_reversed_from_training(*input, trained)) return netcdf_axes(*input, target, key);
  if (auto axes = axes_as_trained(*input, trained)) return axes;
  return netcdf_axes(*input, target, key);
}

std::optional<AlignedTarget> align_target(const StoredArray& target, const Shard& input, const std::string& input_axes,
                                          const Shard* first, std::string_view key) {
  if (target.from_matlab) return align_matlab_target(target, input, input_axes, first, key);
  if (first != nullptr && share_dimensions(target, first->array)) return AlignedTarget{shard_like(target, *first)};
  if (std::ranges::any_of(axes_by_name(target, input.array), is_named_axis)) {
    return align_named_target(target, input, input_axes);
  }
  check_can_follow(target, input, key);
  return align_plain_target(target, input, input_axes);
}

void check_can_follow(const StoredArray& target, const Shard& input, std::string_view key) {
  const auto long_axes = std::ranges::count_if(target.shape, [](int64_t size) { return size > 1; });
  if (input.axis_order.empty() || long_axes - (input.rows() > 1 ? 1 : 0) < 2) return;
  throw axes_in_doubt(target,
                      fmt::format("it has none of the dimensions of {}, whose order is not that of the first file",
                                  place_of(input.array)),
                      key, "a letter from NCDHW for each stored axis");
}

}  // namespace hpctrain::data
