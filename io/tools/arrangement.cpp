#include "io/tools/arrangement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "io/data/axes.hpp"

namespace hpctrain {
namespace {

std::string source_name(const StoredArray& array) { return array.dataset.empty() ? array.file : place_of(array); }

Error source_fault(const StoredArray& array, const std::string& problem, const std::string& advice) {
  return {ExitCode::bad_data, source_name(array) + ": " + problem, advice};
}

void drop_empty_arrays(std::vector<StoredArray>& arrays) {
  const StoredArray first = arrays.front();
  std::erase_if(arrays, [](const StoredArray& array) { return product(array.shape) == 0; });
  if (!arrays.empty()) return;
  throw source_fault(first, fmt::format("its shape is {}, so it holds nothing", shape_text(first.shape)),
                     "Check the program that wrote it.");
}

Error misfit_axes(const StoredArray& array, const std::string& axes, bool from_option, const char* option) {
  return {from_option ? ExitCode::usage : ExitCode::bad_data,
          fmt::format("{}: the axes {} do not fit the shape {}", source_name(array), axes, shape_text(array.shape)),
          fmt::format("Give {} a letter from NCDHW for each stored axis, with N in both or neither of the inputs "
                      "and the targets.",
                      option)};
}

std::string with_n_first(std::string axes) {
  std::erase(axes, 'N');
  return "N" + axes;
}

void check_joins(const Shard& shard, const Shard& first) {
  const StoredArray& array = shard.array;
  if (array.shape.size() != first.array.shape.size() || shard.sample_shape() != first.sample_shape()) {
    throw source_fault(array,
                       fmt::format("it has the shape {}, but {} has {}", shape_text(array.shape), first.array.file,
                                   shape_text(first.array.shape)),
                       "All files must hold samples of one shape.");
  }
}

Arrangement join_arrays(std::vector<StoredArray> arrays, std::optional<int> sample_axis) {
  Arrangement joined;
  for (StoredArray& array : arrays) {
    const Shard& shard = joined.shards.emplace_back(Shard{std::move(array), sample_axis});
    check_joins(shard, joined.shards.front());
    check_written(shard);
    joined.layout.samples += shard.rows();
    if (joined.layout.samples > int64_t{1} << 56) {
      throw source_fault(shard.array, "its shape is impossibly large", "The file is damaged.");
    }
  }
  joined.layout.shape = joined.shards.front().sample_shape();
  return joined;
}

/// Those of the option, or else those on which the arrays' attributes agree.
std::optional<std::string> agreed_axes(const std::vector<StoredArray>& arrays, const std::optional<std::string>& given,
                                       const char* option) {
  std::optional<std::string> agreed;
  for (const StoredArray& array : arrays) {
    const std::optional<std::string> axes = stated_axes(array, given, option);
    if (agreed && axes && axes != agreed) {
      throw source_fault(array, fmt::format("it has the axes {}, but an earlier file has {}", *axes, *agreed),
                         "All files must hold samples of one shape.");
    }
    if (axes) agreed = axes;
  }
  return agreed;
}

/// Stated axes may leave out those of length 1. Gives the stored axis of each letter, or nothing if they do not fit.
std::optional<std::vector<int>> lettered_axes(const std::vector<StoredArray>& arrays, size_t letters) {
  std::vector<int> axes;
  const size_t rank = arrays.front().shape.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    const auto is_long = [&](const StoredArray& array) { return axis < array.shape.size() && array.shape[axis] > 1; };
    if (letters == rank || std::any_of(arrays.begin(), arrays.end(), is_long)) axes.push_back(static_cast<int>(axis));
  }
  return axes.size() == letters ? std::optional(axes) : std::nullopt;
}

/// Nothing where they depend on the model, so that they are matched to its output when it is trained.
std::optional<std::string> implied_target_axes(const std::vector<int64_t>& shape, const Arrangement& inputs) {
  const std::optional<std::string>& axes = inputs.layout.axes;
  if (shape.empty()) return "N";
  if (!axes) return std::nullopt;
  if (shape == inputs.layout.shape) return axes;
  if (shape.size() == 1 && sample_axes(*axes).find_first_of("DH") != std::string::npos) return "NC";
  // Moving N to the front hides that the axes were reversed, which put a target's channels last.
  if (inputs.shards.front().has_samples_last() && !find_axis(*axes, 'C') && shape.size() == axes->size())
    return *axes + "C";
  return std::nullopt;
}

}  // namespace

Arrangement arrange_inputs(std::vector<StoredArray> arrays, const std::optional<std::string>& axes) {
  constexpr auto option = "--input-axes";
  drop_empty_arrays(arrays);
  const StoredArray first = arrays.front();
  if (first.shape.empty() || first.shape.size() > 5) {
    throw source_fault(first, fmt::format("its shape is {}, but inputs have 1 to 5 axes", shape_text(first.shape)),
                       "Reshape the array.");
  }
  const std::optional<std::string> stated = agreed_axes(arrays, axes, option);
  if (stated && stated->size() != first.shape.size()) throw misfit_axes(first, *stated, axes.has_value(), option);
  Arrangement inputs = join_arrays(std::move(arrays), stated ? find_axis(*stated, 'N') : 0);
  inputs.layout.axes = stated ? with_n_first(*stated) : guess_axes(first.shape);
  return inputs;
}

Arrangement arrange_targets(std::vector<StoredArray> arrays, const std::optional<std::string>& axes,
                            const Arrangement& inputs) {
  constexpr auto option = "--target-axes";
  drop_empty_arrays(arrays);
  const std::optional<std::string> stated = agreed_axes(arrays, axes, option);
  std::optional<int> sample_axis;
  if (stated) {
    const auto places = lettered_axes(arrays, stated->size());
    const std::optional<int> letter = find_axis(*stated, 'N');
    if (!places || (inputs.sample_axis() && !letter)) {
      throw misfit_axes(arrays.front(), *stated, axes.has_value(), option);
    }
    if (letter) sample_axis = (*places)[*letter];
  } else if (!arrays.front().shape.empty() && (inputs.sample_axis() || arrays.size() != inputs.shards.size())) {
    // Files of one sample each may also have all their targets in one file.
    sample_axis = guess_target_sample_axis(arrays, inputs.layout.samples, inputs.shards.front().has_samples_last());
  }
  Arrangement targets = join_arrays(std::move(arrays), sample_axis);
  targets.layout.axes = stated ? with_n_first(*stated) : implied_target_axes(targets.layout.shape, inputs);
  if (targets.layout.samples == inputs.layout.samples) return targets;
  const auto owner = [](const Arrangement& side) {
    const std::string first = source_name(side.shards.front().array);
    return side.shards.size() == 1 ? first + " has" : first + " and the files after it have";
  };
  throw Error(ExitCode::bad_data,
              fmt::format("{} {}, but {} {}", owner(inputs), counted(inputs.layout.samples, "sample"), owner(targets),
                          counted(targets.layout.samples, "target")),
              "Give the inputs and the targets of one data set. If the axes were misread, give --input-axes or "
              "--target-axes.");
}

}  // namespace hpctrain
