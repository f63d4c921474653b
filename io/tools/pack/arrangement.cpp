#include "io/tools/pack/arrangement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/conventions/axis_order.hpp"
#include "io/data/conventions/coordinate_order.hpp"
#include "io/data/conventions/time_series.hpp"

namespace hpctrain::tools {
namespace {

/// Returns the original index of each array that is left.
std::vector<size_t> drop_empty_arrays(std::vector<data::StoredArray>& arrays) {
  const data::StoredArray first = arrays.front();
  std::vector<size_t> places;
  for (size_t place = 0; place < arrays.size(); ++place) {
    if (data::product(arrays[place].shape) > 0) places.push_back(place);
  }
  std::erase_if(arrays, [](const data::StoredArray& array) { return data::product(array.shape) == 0; });
  if (!arrays.empty()) return places;
  throw data::data_fault(first, fmt::format("its shape is {}, so it holds nothing", data::shape_text(first.shape)),
                         "Check the program that wrote it.");
}

Error misfit_axes(const data::StoredArray& array, const std::string& axes, bool from_option, const char* option) {
  return {from_option ? ExitCode::usage : ExitCode::bad_data,
          fmt::format("{}: the axes {} do not fit the shape {}", data::place_of(array), axes,
                      data::shape_text(array.shape)),
          fmt::format("Give {} a letter from NCDHW for each stored axis, with N in both or neither of the inputs "
                      "and the targets.",
                      option)};
}

std::string with_n_first(std::string axes) {
  std::erase(axes, 'N');
  return "N" + axes;
}

void check_joins(const data::Shard& shard, const data::Shard& first) {
  const data::StoredArray& array = shard.array;
  if (!data::has_samples_like(shard, first)) {
    throw data::data_fault(array,
                           fmt::format("it has the shape {}, but {} has {}", data::shape_text(array.shape),
                                       first.array.file, data::shape_text(first.array.shape)),
                           "All files must hold samples of one shape.");
  }
}

/// `first` is the first of the arrays as a shard, and the others are read like it.
Arrangement join_arrays(const data::Shard& first, std::vector<data::StoredArray> arrays) {
  Arrangement joined;
  for (data::StoredArray& array : arrays) {
    const data::Shard& shard =
        joined.shards.emplace_back(joined.shards.empty() ? first : data::shard_like(std::move(array), first));
    check_joins(shard, joined.shards.front());
    data::check_sample_coordinates(shard, joined.shards.front());
    data::check_written(shard);
    joined.layout.samples += shard.rows();
    if (joined.layout.samples > int64_t{1} << 56) {
      throw data::data_fault(shard.array, "its shape is impossibly large", "The file is damaged.");
    }
  }
  joined.layout.shape = joined.shards.front().sample_shape();
  return joined;
}

void count_rows(Arrangement& joined, const std::vector<size_t>& places, size_t files) {
  joined.rows.resize(files);
  for (size_t shard = 0; shard < places.size(); ++shard) joined.rows[places[shard]] = joined.shards[shard].rows();
}

/// The dimensions have N first. There are none if nothing is known of any.
std::vector<data::Dimension> packed_dimensions(const std::vector<data::Shard>& shards) {
  const data::Shard& first = shards.front();
  std::vector<data::Dimension> stored = first.array.dimensions;
  const bool are_times = data::samples_are_times(shards);
  if (stored.empty() && !are_times) return {};
  stored.resize(first.array.shape.size());
  std::vector<data::Dimension> dimensions{{first.sample_axis ? stored[*first.sample_axis].name : "", are_times}};
  for (const int axis : first.read_axes()) dimensions.push_back(stored[axis]);
  return dimensions;
}

/// Returns the axes of the option, or else those on which the arrays' attributes agree.
std::optional<std::string> agreed_axes(const std::vector<data::StoredArray>& arrays,
                                       const std::optional<std::string>& given, const char* option) {
  std::optional<std::string> agreed;
  for (const data::StoredArray& array : arrays) {
    const std::optional<std::string> axes = data::stated_axes(array, given, option);
    if (agreed && axes && axes != agreed) {
      throw data::data_fault(array, fmt::format("it has the axes {}, but an earlier file has {}", *axes, *agreed),
                             "All files must hold samples of one shape.");
    }
    if (axes) agreed = axes;
  }
  return agreed;
}

/// Stated axes may leave out those of length 1. Gives the stored axis of each letter, or nothing if they do not fit.
std::optional<std::vector<int>> lettered_axes(const std::vector<data::StoredArray>& arrays, size_t letters) {
  std::vector<int> axes;
  const size_t rank = arrays.front().shape.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto is_long = [&](const data::StoredArray& array) {
      return axis < array.shape.size() && array.shape[axis] > 1;
    };
    if (letters == rank || std::any_of(arrays.begin(), arrays.end(), is_long)) axes.push_back(static_cast<int>(axis));
  }
  return axes.size() == letters ? std::optional(axes) : std::nullopt;
}

/// Returns nothing where the axes depend on the model, so that training matches them to its output.
std::optional<std::string> implied_target_axes(const std::vector<int64_t>& shape, const Arrangement& inputs) {
  const std::optional<std::string>& axes = inputs.layout.axes;
  if (shape.empty()) return "N";
  if (!axes) return std::nullopt;
  if (shape == inputs.layout.shape) return axes;
  if (shape.size() == 1 && data::sample_axes(*axes).find_first_of("DH") != std::string::npos) return "NC";
  // Once N is moved to the front, nothing shows that the axes were reversed and the target's channels are last.
  if (inputs.shards.front().has_samples_last() && !data::find_axis(*axes, 'C') && shape.size() == axes->size())
    return *axes + "C";
  return std::nullopt;
}

std::optional<std::string> axes_by_format(const std::vector<data::StoredArray>& arrays,
                                          const std::vector<size_t>& places, size_t files,
                                          const std::vector<data::StoredArray>& targets, const char* option) {
  std::vector<data::InputAndTarget> pairs;
  for (size_t number = 0; number < arrays.size(); ++number) {
    data::check_same_order(arrays[number], arrays.front());
    pairs.push_back({&arrays[number], targets.size() == files ? &targets[places[number]] : nullptr});
  }
  return data::conventional_axes(pairs, {}, option);
}

/// The first target as its format aligns it with the inputs, if it does.
std::optional<data::AlignedTarget> align_first_target(const std::vector<data::StoredArray>& arrays,
                                                      const Arrangement& inputs, const char* option) {
  data::Shard input = inputs.shards.front();
  std::string axes = inputs.layout.axes.value_or("N" + std::string(input.read_axes().size(), '?'));
  if (input.has_samples_last()) std::rotate(axes.begin(), axes.begin() + 1, axes.end());
  if (arrays.size() != inputs.shards.size()) {
    if (arrays.size() > 1 && arrays.front().from_matlab && arrays.front().shape.size() == 2) return std::nullopt;
    // The targets are split into files differently from the inputs, so they are compared with all inputs as one array.
    if (!input.sample_axis) {
      input.array.shape.insert(input.array.shape.begin(), 1);
      if (!input.array.dimensions.empty()) input.array.dimensions.emplace(input.array.dimensions.begin());
    }
    input.array.shape[input.sample_axis.emplace(input.sample_axis.value_or(0))] = inputs.layout.samples;
  }
  return data::align_target(arrays.front(), input, axes, nullptr, option);
}

void check_totals(const Arrangement& inputs, const Arrangement& targets) {
  if (targets.layout.samples == inputs.layout.samples) return;
  const auto owner = [](const Arrangement& side) {
    const std::string first = data::place_of(side.shards.front().array);
    return side.shards.size() == 1 ? first + " has" : first + " and the files after it have";
  };
  throw Error(ExitCode::bad_data,
              fmt::format("{} {}, but {} {}", owner(inputs), counted(inputs.layout.samples, "sample"), owner(targets),
                          counted(targets.layout.samples, "target")),
              "Give the inputs and the targets of one data set. If the axes were misread, give --input-axes or "
              "--target-axes.");
}

void check_each_file(const Arrangement& inputs, const Arrangement& targets) {
  if (inputs.rows.size() != targets.rows.size()) return;
  const auto [ours, theirs] = std::ranges::mismatch(inputs.rows, targets.rows);
  if (ours == inputs.rows.end()) return;
  const auto shard = std::count_if(inputs.rows.begin(), ours, [](int64_t rows) { return rows > 0; });
  const data::StoredArray& array = (*ours > 0 ? inputs : targets).shards[shard].array;
  throw data::data_fault(
      array, fmt::format("its pair of files holds {} and {}", counted(*ours, "sample"), counted(*theirs, "target")),
      "As many files of inputs as of targets are paired one by one. Check that they belong together, and "
      "their order.");
}

}  // namespace

Arrangement arrange_inputs(std::vector<data::StoredArray> arrays, const std::optional<std::string>& axes,
                           const std::vector<data::StoredArray>& targets) {
  constexpr auto option = "--input-axes";
  const size_t files = arrays.size();
  const std::vector<size_t> places = drop_empty_arrays(arrays);
  const data::StoredArray first = arrays.front();
  if (first.shape.empty() || first.shape.size() > 5) {
    throw data::data_fault(first,
                           fmt::format("its shape is {}, but inputs have 1 to 5 axes", data::shape_text(first.shape)),
                           "Reshape the array.");
  }
  std::optional<std::string> stated = agreed_axes(arrays, axes, option);
  if (!stated) stated = axes_by_format(arrays, places, files, targets, option);
  if (stated && stated->size() != first.shape.size()) throw misfit_axes(first, *stated, axes.has_value(), option);
  Arrangement inputs = join_arrays({first, stated ? data::find_axis(*stated, 'N') : 0}, std::move(arrays));
  count_rows(inputs, places, files);
  inputs.layout.dimensions = packed_dimensions(inputs.shards);
  inputs.layout.has_mixed_times =
      data::shards_share_a_time(inputs.shards) ||
      std::ranges::any_of(inputs.shards, [](const data::Shard& shard) { return shard.array.has_mixed_times; });
  inputs.layout.axes = stated ? with_n_first(*stated) : data::guess_axes(first.shape);
  return inputs;
}

Arrangement arrange_targets(std::vector<data::StoredArray> arrays, const std::optional<std::string>& axes,
                            const Arrangement& inputs) {
  constexpr auto option = "--target-axes";
  const size_t files = arrays.size();
  const std::vector<size_t> filled = drop_empty_arrays(arrays);
  const std::optional<std::string> stated = agreed_axes(arrays, axes, option);
  data::Shard first{arrays.front()};
  if (stated) {
    const auto places = lettered_axes(arrays, stated->size());
    const std::optional<int> letter = data::find_axis(*stated, 'N');
    if (!places || (inputs.sample_axis() && !letter)) {
      throw misfit_axes(arrays.front(), *stated, axes.has_value(), option);
    }
    if (letter) first.sample_axis = (*places)[*letter];
  } else if (const auto aligned = align_first_target(arrays, inputs, option)) {
    first = aligned->shard;
  } else if (!arrays.front().shape.empty() && (inputs.sample_axis() || arrays.size() != inputs.shards.size())) {
    // Files of one sample each may also have all their targets in one file.
    const bool n_last =
        inputs.shards.front().has_samples_last() || (first.array.from_matlab && first.array.shape.size() == 2);
    first.sample_axis = data::guess_target_sample_axis(arrays, inputs.layout.samples, n_last);
  }
  Arrangement targets = join_arrays(first, std::move(arrays));
  count_rows(targets, filled, files);
  targets.layout.axes = stated ? with_n_first(*stated) : implied_target_axes(targets.layout.shape, inputs);
  check_totals(inputs, targets);
  check_each_file(inputs, targets);
  for (size_t shard = 0; shard < targets.shards.size(); ++shard)
    data::check_coordinates(targets.shards[shard].array, inputs.shards[targets.rows == inputs.rows ? shard : 0].array);
  for (size_t shard = 1; !stated && targets.rows == inputs.rows && shard < targets.shards.size(); ++shard) {
    if (!data::share_dimensions(targets.shards[shard].array, first.array))
      data::check_can_follow(targets.shards[shard].array, inputs.shards[shard], option);
  }
  return targets;
}

}  // namespace hpctrain::tools
