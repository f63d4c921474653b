#include "io/data/index/shard_index.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/conventions/axis_order.hpp"
#include "io/data/conventions/coordinate_order.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/time_series.hpp"
#include "io/data/index/split_survey.hpp"
#include "io/data/volumes/geometry.hpp"

namespace hpctrain::data {
namespace {

constexpr std::string_view target_axes_key = "data.target_axes";
/// With this limit, the size in bytes of the largest batch still fits 64 bits.
constexpr int64_t most_sample_elements = int64_t{1} << 34;
/// No batch holds a whole sample that is read by patches.
constexpr int64_t most_volume_elements = int64_t{1} << 44;

Error disagreement(const StoredArray& array, const std::string& has, const StoredArray& first,
                   const std::string& first_has) {
  return data_fault(array, fmt::format("it has {}, but {} has {}", has, first.file, first_has),
                    "All shards must hold samples of one shape, or with data.patch of the same axes and channels. "
                    "Narrow the pattern, or write the odd one again.");
}

/// Writers leave a shard without samples in many shapes, such as (0) and (0, 0).
bool holds_no_samples(const ArrayPair& pair, bool with_targets, const std::optional<std::string>& axes) {
  return product(pair.input.shape) == 0 && (!with_targets || product(pair.target.shape) == 0) &&
         (!axes || find_axis(lower_case(*axes), 'n'));
}

void check_shard(const Shard& shard, bool has_patches) {
  const StoredArray& array = shard.array;
  const int64_t elements = product(shard.sample_shape());
  if (elements == 0 || elements > (has_patches ? most_volume_elements : most_sample_elements)) {
    throw data_fault(array, "its samples have the shape " + shape_text(shard.sample_shape()),
                     "A sample must hold from 1 to 2^34 values, or 2^44 with data.patch. Check which axis is N.");
  }
  check_written(shard);
}

bool differs_only_in_size(const Shard& shard, const Shard& first, const std::string& axes) {
  return shard.array.shape.size() == first.array.shape.size() &&
         input_geometry(shard, axes).shape.channels == input_geometry(first, axes).shape.channels;
}

Shard input_shard(StoredArray array, const ShardIndex& index, const config::DataSettings& settings) {
  const std::optional<std::string>& setting = settings.input_axes;
  if (index.inputs.empty()) return {std::move(array), find_axis(index.input_axes, 'N')};
  const Shard& first = index.inputs.front();
  Shard shard = shard_like(std::move(array), first);
  if (!has_samples_like(shard, first) &&
      !(settings.has_patches() && differs_only_in_size(shard, first, index.input_axes))) {
    throw disagreement(shard.array, "the shape " + shape_text(shard.array.shape), first.array,
                       shape_text(first.array.shape));
  }
  if (setting || shard.array.shape.size() != first.array.shape.size()) return shard;
  std::string wanted;
  for (const int axis : match_axes(shard.array, first.array)) wanted += index.input_axes[axis];
  const std::string axes = stated_axes(shard.array, setting, "data.input_axes").value_or(wanted);
  if (axes != wanted && wanted != index.input_axes) {
    throw data_fault(
        shard.array,
        fmt::format("its attribute axes = {}, but its dimensions are {} in {}", axes, wanted, first.array.file),
        fmt::format("Correct the attribute, or pack its source again with --input-axes {}.", wanted));
  }
  if (axes != wanted) throw disagreement(shard.array, "the axes " + axes, first.array, index.input_axes);
  check_same_order(shard.array, first.array);
  return shard;
}

/// Returns a letter for each axis of `shape`, or a space for one of length 1 that has none. Returns nothing if the
/// letters do not fit.
std::optional<std::string> spread_letters(std::string letters, const std::vector<int64_t>& shape, int64_t rows) {
  if (letters.size() == shape.size()) return letters;
  if (rows == 1) std::erase(letters, 'N');
  std::string spread;
  size_t used = 0;
  for (const int64_t size : shape) spread += size == 1 || used++ >= letters.size() ? ' ' : letters[used - 1];
  return used == letters.size() ? std::optional(spread) : std::nullopt;
}

/// `axes` has a letter or a space for each stored axis, or is empty.
TargetShape shape_of_target(const Shard& target, const std::string& axes) {
  TargetShape shape;
  for (const int axis : target.read_axes()) {
    if (target.array.shape[axis] == 1) continue;
    shape.sizes.push_back(target.array.shape[axis]);
    if (!axes.empty()) shape.axes += axes[axis];
  }
  return shape;
}

/// The training files' letters, for a target that is laid out as theirs were.
std::optional<std::string> trained_target_axes(const StoredArray& array, const Shard& input, const ShardIndex& index,
                                               const config::DataAxes& trained) {
  const bool alike = !trained.target.empty() && index.input_axes == trained.input && !array.from_matlab &&
                     find_axis(trained.target, 'N').has_value() == input.sample_axis.has_value();
  return alike && spread_letters(trained.target, array.shape, input.rows()) ? std::optional(trained.target)
                                                                            : std::nullopt;
}

/// Also records the letters of the first target whose axes are known.
std::pair<Shard, TargetShape> target_shard(StoredArray array, const Shard& input, ShardIndex& index,
                                           const config::DataSettings& settings) {
  const std::optional<std::string>& setting = settings.target_axes;
  const Shard* first = index.targets.empty() ? nullptr : &index.targets.front();
  const bool by_name = first != nullptr && share_dimensions(array, first->array);
  std::optional<std::string> axes = stated_axes(array, setting, target_axes_key);
  std::optional<AlignedTarget> aligned;
  if (!axes || (setting && by_name)) aligned = align_target(array, input, index.input_axes, first, target_axes_key);
  if (aligned) {
    if (first == nullptr && !array.from_matlab) index.axes.target = aligned->axes;
    return {aligned->shard, shape_of_target(aligned->shard, "")};
  }
  if (!axes) axes = trained_target_axes(array, input, index, settings.trained_axes);
  if (!axes) {
    Shard shard{std::move(array)};
    if (input.sample_axis && !shard.array.shape.empty()) {
      shard.sample_axis = guess_target_sample_axis({&shard.array, 1}, input.rows(), input.has_samples_last());
    }
    return {shard, shape_of_target(shard, "")};
  }
  if (input.sample_axis && !find_axis(*axes, 'N')) {
    throw axes_fault(array, setting, target_axes_key, "lacks N, which the inputs have");
  }
  const std::optional<std::string> spread = spread_letters(*axes, array.shape, input.rows());
  if (!spread) throw axes_fault(array, setting, target_axes_key, "does not fit the shape " + shape_text(array.shape));
  if (index.axes.target.empty()) index.axes.target = *axes;
  const Shard shard = by_name ? shard_like(std::move(array), *first) : Shard{std::move(array), find_axis(*spread, 'N')};
  return {shard, shape_of_target(shard, *spread)};
}

void check_pairing(const Shard& input, const Shard& target) {
  if (target.rows() == input.rows()) return;
  throw data_fault(target.array,
                   fmt::format("it has {}, but {} has {}", counted(target.rows(), "target"),
                               input.array.file == target.array.file ? "dataset " + variable_path(input.array.dataset)
                                                                     : place_of(input.array),
                               counted(input.rows(), "sample")),
                   "Each sample needs one target. If the axes were misread, set data.input_axes or data.target_axes.");
}

void merge_target_shape(ShardIndex& index, const TargetShape& shape, const StoredArray& array) {
  TargetShape& known = index.target_shape;
  if (index.targets.empty()) known = shape;
  if (known.axes.empty()) known.axes = shape.axes;
  if (shape.sizes != known.sizes) {
    const StoredArray& first = index.targets.front().array;
    throw disagreement(array, "the shape " + shape_text(array.shape), first, shape_text(first.shape));
  }
  if (!shape.axes.empty() && shape.axes != known.axes) {
    throw disagreement(array, "samples with the axes " + shape.axes, index.targets.front().array, known.axes);
  }
}

void add_shard(ShardIndex& index, ArrayPair pair, bool with_targets, const config::DataSettings& settings) {
  Shard input = input_shard(std::move(pair.input), index, settings);
  if (with_targets) {
    auto [target, shape] = target_shard(std::move(pair.target), input, index, settings);
    check_pairing(input, target);
    check_coordinates(target.array, input.array);
    if (!index.targets.empty()) check_sample_coordinates(target, index.targets.front());
    if (settings.has_patches()) index.target_shapes.push_back(shape);
    if (!settings.has_patches() || index.targets.empty()) merge_target_shape(index, shape, target.array);
    index.targets.push_back(std::move(target));
  }
  check_shard(input, settings.has_patches());
  if (with_targets) check_shard(index.targets.back(), settings.has_patches());
  if (!index.inputs.empty()) check_sample_coordinates(input, index.inputs.front());
  check_coordinates_as_trained(input, settings.trained_axes);
  index.inputs.push_back(std::move(input));
}

/// Axes that were stated for the training files describe those, and do not fit files that have another order.
config::DataSettings settings_for_files(config::DataSettings settings, const StoredArray& first) {
  const config::DataAxes& trained = settings.trained_axes;
  if (settings.input_axes == trained.input &&
      (is_transposed_from_training(first, trained) || (trained.stated && is_reversed_from_training(first, trained)))) {
    settings.input_axes.reset();
    settings.target_axes.reset();
  }
  return settings;
}

void resolve_input_axes(ShardIndex& index, const std::vector<ArrayPair>& pairs, bool with_targets,
                        const config::DataSettings& settings) {
  std::vector<InputAndTarget> files;
  files.reserve(pairs.size());
  for (const ArrayPair& pair : pairs) files.push_back({&pair.input, with_targets ? &pair.target : nullptr});
  index.axes.input = index.input_axes = input_axes(files, settings.input_axes, settings.trained_axes);
  std::vector<std::string>& names = index.axes.input_dimensions;
  for (const Dimension& dimension : pairs.front().input.dimensions) names.push_back(dimension.name);
  if (join(names, "").empty()) names.clear();
  const StoredArray& first = pairs.front().input;
  for (size_t axis = 0; axis < names.size(); ++axis)
    index.axes.input_coordinates.push_back(first.dimensions[axis].coordinate);
  if (first.conventions == config::Conventions::all) index.axes.from_matlab = first.from_matlab;
  index.axes.stated = settings.input_axes.has_value();
}

}  // namespace

void check_patch_axes(const StoredArray& array, const std::string& axes, const std::vector<int64_t>& patch) {
  const auto spatial = std::ranges::count_if(axes, [](char letter) { return letter != 'N' && letter != 'C'; });
  if (patch.empty() || spatial == std::ssize(patch)) return;
  throw Error(
      ExitCode::bad_config,
      fmt::format("data.patch = {} is {}-D, but {}, of shape {}, is read as {} and so is {}-D", size_text(patch),
                  patch.size(), place_of(array), shape_text(array.shape), axes, spatial),
      fmt::format("Give one size for each spatial axis. If the axes were misread, set data.input_axes, as to {} "
                  "where a file is one sample without channels.",
                  spatial_letters(patch.size())));
}

ShardIndex index_shards(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                        const ReadingOptions& options) {
  std::vector<ArrayPair> pairs = survey_split(settings, split, with_targets, ranks, options);
  ShardIndex index{.files = std::ssize(pairs)};
  std::erase_if(pairs,
                [&](const ArrayPair& pair) { return holds_no_samples(pair, with_targets, settings.input_axes); });
  if (pairs.empty()) throw no_samples(settings, split, options);
  const config::DataSettings reading = settings_for_files(settings, pairs.front().input);
  resolve_input_axes(index, pairs, with_targets, reading);
  check_patch_axes(pairs.front().input, index.input_axes, settings.patch.sizes);
  for (ArrayPair& pair : pairs) {
    index.surveyed |= pair.opened;
    add_shard(index, std::move(pair), with_targets, reading);
    ranks.note_progress();
  }
  index.axes.sample_values = index.inputs.front().sample_elements();
  index.samples_are_times = samples_are_times(index.inputs);
  return index;
}

}  // namespace hpctrain::data
