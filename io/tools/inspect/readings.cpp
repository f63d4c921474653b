#include "io/tools/inspect/readings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/conventions/axis_order.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/tools/inspect/names.hpp"

namespace hpctrain::tools {
namespace {

using Sizes = std::vector<int64_t>;

constexpr int64_t few = 4;
constexpr int64_t several = 64;
/// What a format says of axes outweighs what their sizes suggest.
constexpr int format_bonus = 5;
/// A scan also passes for a stack of images, which is the more usual reading of its shape alone.
constexpr int volume_bonus = 8;

std::optional<std::string> valid_attribute(const data::StoredArray& array) {
  try {
    const std::optional<std::string> axes = data::stated_axes(array, std::nullopt, "");
    return axes && axes->size() == array.shape.size() ? axes : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Lists the axis orders with N and C each first, last or absent. MATLAB reverses all axes, as does whoever puts N
/// last.
std::vector<std::string> all_readings(size_t rank, bool matlab) {
  std::vector<std::string> readings;
  const auto add = [&](const std::string& before, const std::string& after, bool reversed) {
    const size_t named = before.size() + after.size();
    if (rank < named || rank > named + 3) return;
    std::string spatial = data::spatial_letters(rank - named);
    if (reversed) std::reverse(spatial.begin(), spatial.end());
    const std::string axes = before + spatial + after;
    if (std::find(readings.begin(), readings.end(), axes) == readings.end()) readings.push_back(axes);
  };
  add("NC", "", matlab);
  add("N", "C", matlab);
  add("N", "", matlab);
  add("", "CN", true);
  add("C", "N", true);
  add("", "N", true);
  add("C", "", matlab);
  add("", "C", matlab);
  add("", "", matlab);
  return readings;
}

int score_sample_shape(const std::string& axes, const InputEvidence& input) {
  const Sizes spatial = spatial_sizes_of(axes, input.array.shape);
  const int64_t shortest = spatial.empty() ? 0 : *std::min_element(spatial.begin(), spatial.end());
  const int cramped = shortest > 0 && shortest <= few ? -2 : 0;
  const std::optional<int> axis = data::find_axis(axes, 'C');
  if (!axis) return cramped + (spatial.size() == 2 ? 1 : 0);
  if (!input.array.dimensions.empty() && names_channels(input.array.dimensions[*axis].name)) return 6;
  const int64_t channels = input.array.shape[*axis];
  if (channels <= few || spatial.empty()) return cramped + 2;
  return cramped + (channels <= several && channels < shortest ? 1 : -1);
}

int score_sample_axis(const std::string& axes, const InputEvidence& input, const data::StoredArray* target) {
  const std::optional<int> axis = data::find_axis(axes, 'N');
  if (!axis) return input.files > 1 ? 0 : -2;
  // A short axis is likelier to be channels, as in CosmoFlow, where a file is one sample of 4 channels with 4 targets.
  const bool likelier_channels = input.alike && axes.size() > 2 && input.array.shape[*axis] <= few &&
                                 (target == nullptr || target->type.kind == data::NumberKind::floating);
  // In a MATLAB matrix, samples are as often rows as columns.
  const int place = *axis == 0 ? 1 : !input.array.from_matlab ? -2 : axes.size() == 2 ? 1 : 0;
  return place - (likelier_channels ? 3 : 0);
}

/// The target as a shard with one row for each of the input's, if it has that.
std::optional<data::Shard> target_rows(const data::Shard& input, const std::string& axes,
                                       const data::StoredArray& target) try {
  data::Shard shard{target};
  if (const std::optional<std::string> stated = valid_attribute(target)) {
    shard.sample_axis = data::find_axis(*stated, 'N');
  } else if (const auto aligned = data::align_target(target, input, axes, nullptr, "")) {
    shard = aligned->shard;
  } else if (input.sample_axis && !target.shape.empty()) {
    shard.sample_axis = data::guess_target_sample_axis({&target, 1}, input.rows(), input.has_samples_last());
  }
  return shard.rows() == input.rows() ? std::optional(shard) : std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

/// The target's letters if its channels are on `channel_axis`, and its positions are in the input's order.
std::string target_letters(const std::string& input_axes, const Sizes& input, const data::Shard& target,
                           int channel_axis) {
  std::string positions;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (data::find_axis("DHW", input_axes[axis]) && input[axis] > 1) positions += input_axes[axis];
  }
  std::string letters;
  size_t used = 0;
  for (int axis = 0; axis < std::ssize(target.array.shape); ++axis) {
    if (axis == target.sample_axis || axis == channel_axis) {
      letters += axis == channel_axis ? 'C' : 'N';
    } else if (target.array.shape[axis] > 1) {
      letters += positions[used++];
    }
  }
  return letters;
}

Reading fit_reading(const std::string& axes, const Sizes& input, const data::Shard& target) {
  std::vector<int> long_axes = target.read_axes();
  std::erase_if(long_axes, [&](int axis) { return target.array.shape[axis] == 1; });
  if (long_axes.empty()) return {.axes = axes, .score = 4};
  Sizes spatial = spatial_sizes_of(axes, input);
  std::erase(spatial, 1);
  const std::optional<std::string> stated = valid_attribute(target.array);
  const auto has_positions_beside = [&](std::optional<int> channel_axis) {
    Sizes rest;
    for (const int axis : long_axes) {
      if (axis != channel_axis) rest.push_back(target.array.shape[axis]);
      if (stated && ((*stated)[axis] == 'C') != (axis == channel_axis)) return false;
    }
    return !spatial.empty() && (stated ? std::ranges::is_permutation(rest, spatial) : rest == spatial);
  };
  const int positions = spatial.size() > 1 ? 5 : 3;
  if (has_positions_beside(std::nullopt)) return {.axes = axes, .per_position = true, .score = positions};
  // Training looks for the channels where the input has its own.
  const std::string letters = data::sample_axes(axes);
  const bool last = letters.ends_with('C') || (!data::find_axis(letters, 'C') && axes.ends_with('N'));
  const int usual = last ? long_axes.back() : long_axes.front();
  std::vector<int> places{usual, long_axes.front(), long_axes.back()};
  if (stated) places = long_axes;
  for (const int axis : places) {
    if (!has_positions_beside(axis)) continue;
    return {.axes = axes,
            .per_position = true,
            .target_channels = target.array.shape[axis],
            .target_channel_axis = axis,
            .target_axes = stated || axis == usual ? "" : target_letters(axes, input, target, axis),
            .score = positions};
  }
  const int64_t values = target.sample_elements();
  if (long_axes.size() > 1) return {.axes = axes, .target_channels = values};
  return {
      .axes = axes, .target_channels = values, .target_channel_axis = long_axes[0], .score = values <= several ? 3 : 2};
}

/// Where netCDF has time first, no other axis holds the samples. A land mask would otherwise pass for their target.
bool ignores_time_axis(const data::Shard& shard) {
  const data::StoredArray& array = shard.array;
  return !array.dimensions.empty() && array.dimensions[0].is_time && array.shape[0] > 1 && shard.sample_axis != 0;
}

/// Any array would pass for the target of a file that is one sample. But nobody trains on one such file, and a long
/// list of integers is labels.
bool is_poor_single_sample(const data::Shard& input, size_t files, const data::StoredArray& target) {
  const bool is_label_list =
      target.shape.size() == 1 && target.shape[0] > several && target.type.kind != data::NumberKind::floating;
  return !input.sample_axis && (files == 1 || is_label_list);
}

/// Whether the reading, which has targets for each position, takes a file for one scan that should be cut into patches.
bool seems_one_scan(const std::string& axes, const InputEvidence& input) {
  const Sizes spatial = spatial_sizes_of(axes, input.array.shape);
  const std::optional<int> channels = data::find_axis(axes, 'C');
  if (data::find_axis(axes, 'N') || std::ranges::min(spatial) <= few) return false;
  if (channels && input.array.shape[*channels] >= std::ranges::min(spatial)) return false;
  if (channels && spatial.size() < 3 && input.array.shape[*channels] > few) return false;
  return input.differs_beyond_first_axis || (spatial.size() == 3 && names_volume(input.array.dataset));
}

/// What the array's format says of its axes, if it settles them.
std::optional<std::string> axes_of_format(const data::StoredArray& input, const data::StoredArray* target) try {
  return data::conventional_axes(std::array{data::InputAndTarget{&input, target}}, {}, "");
} catch (const Error&) {
  return std::nullopt;
}

/// Keeps the readings that score close to the best. Training's default wins near ties, and without one the margin is
/// wider.
void keep_close_rivals(std::vector<Reading>& readings, bool has_rule) {
  std::stable_sort(readings.begin(), readings.end(), [&](const Reading& left, const Reading& right) {
    return std::pair(left.score, left.by_rule) > std::pair(right.score, right.by_rule);
  });
  const Reading best = readings.front();
  const int margin = best.by_rule ? 0 : !has_rule && best.axes.front() == 'N' ? 2 : 1;
  std::erase_if(readings, [&](const Reading& reading) { return reading.score < best.score - margin; });
}

}  // namespace

Sizes spatial_sizes_of(const std::string& axes, const Sizes& shape) {
  Sizes sizes;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    if (axes[axis] != 'N' && axes[axis] != 'C') sizes.push_back(shape[axis]);
  }
  return sizes;
}

std::vector<Reading> likely_readings(const InputEvidence& input, const data::StoredArray* target) {
  const Sizes& shape = input.array.shape;
  const std::optional<std::string> stated = valid_attribute(input.array);
  if (shape.empty() || shape.size() > 5) return {};
  const std::optional<std::string> by_format = stated ? stated : axes_of_format(input.array, target);
  const std::optional<std::string> by_rule = by_format || input.array.from_matlab ? by_format : data::guess_axes(shape);
  std::vector<std::string> all = stated ? std::vector{*stated} : all_readings(shape.size(), input.array.from_matlab);
  if (by_format && std::ranges::count(all, *by_format) == 0) all.push_back(*by_format);
  std::vector<Reading> readings;
  for (const std::string& axes : all) {
    const data::Shard shard{input.array, data::find_axis(axes, 'N')};
    if (axes != by_format && ignores_time_axis(shard)) continue;
    const std::optional<data::Shard> rows = target ? target_rows(shard, axes, *target) : std::nullopt;
    if (target != nullptr && !rows) continue;
    Reading reading = rows ? fit_reading(axes, shape, *rows) : Reading{axes};
    reading.is_volume = reading.per_position && seems_one_scan(axes, input);
    const bool is_doubtful =
        (!input.alike && !shard.sample_axis) || (rows && is_poor_single_sample(shard, input.files, *target));
    if (is_doubtful && !stated && !reading.is_volume) continue;
    if (reading.is_volume) reading.score += volume_bonus;
    reading.by_rule = axes == by_rule;
    reading.score += score_sample_shape(axes, input) + score_sample_axis(axes, input, target);
    if (axes == by_format && shard.sample_axis && (target != nullptr || shape.size() > 3 || !input.array.from_matlab))
      reading.score += format_bonus;
    readings.push_back(reading);
  }
  if (!readings.empty()) keep_close_rivals(readings, by_rule.has_value());
  return readings;
}

std::string explain_reading(const std::string& axes, const std::vector<int64_t>& shape) {
  const auto size_of_axis = [&](char letter) {
    const std::optional<int> axis = data::find_axis(axes, letter);
    return axis ? shape[*axis] : 1;
  };
  std::vector<std::string> extent;
  for (const char letter : data::spatial_letters(3)) {
    if (data::find_axis(axes, letter)) extent.push_back(std::to_string(size_of_axis(letter)));
  }
  return fmt::format("{} a file, of {}{}{}", counted(size_of_axis('N'), "sample"),
                     counted(size_of_axis('C'), "channel"), extent.empty() ? "" : " on ", join(extent, "x"));
}

}  // namespace hpctrain::tools
