#include "io/tools/readings.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/tools/names.hpp"

namespace hpctrain {
namespace {

using Sizes = std::vector<int64_t>;

constexpr int64_t few = 4;
constexpr int64_t several = 64;

std::optional<std::string> valid_attribute(const StoredArray& array) {
  try {
    const std::optional<std::string> axes = stated_axes(array, std::nullopt, "");
    return axes && axes->size() == array.shape.size() ? axes : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// With N first, last or absent, and C likewise. MATLAB stores all axes in reverse, as does whoever puts N last.
std::vector<std::string> all_readings(size_t rank, bool matlab) {
  std::vector<std::string> readings;
  const auto add = [&](const std::string& before, const std::string& after, bool reversed) {
    const size_t named = before.size() + after.size();
    if (rank < named || rank > named + 3) return;
    std::string spatial = spatial_letters(rank - named);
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
  const std::optional<int> axis = find_axis(axes, 'C');
  if (!axis) return cramped + (spatial.size() == 2 ? 1 : 0);
  if (!input.facts.dimensions.empty() && names_channels(input.facts.dimensions[*axis])) return 6;
  const int64_t channels = input.array.shape[*axis];
  if (channels <= few || spatial.empty()) return cramped + 2;
  return cramped + (channels <= several && channels < shortest ? 1 : -1);
}

int score_sample_axis(const std::string& axes, const InputEvidence& input, const StoredArray* target) {
  const std::optional<int> axis = find_axis(axes, 'N');
  if (!axis) return input.files > 1 ? 0 : -2;
  // As in CosmoFlow, where a file is one sample of 4 channels with 4 values to predict.
  const bool likelier_channels = input.alike && axes.size() > 2 && input.array.shape[*axis] <= few &&
                                 (target == nullptr || target->type.kind == NumberKind::floating);
  const int place = *axis == 0 ? 1 : input.facts.from_matlab ? 0 : -2;
  return place - (likelier_channels ? 3 : 0);
}

/// One sample's target without its axes of length 1; nothing if there is not one for each sample.
std::optional<Sizes> target_sizes(const std::string& axes, const Sizes& input, Sizes target) {
  std::erase(target, 1);
  const std::optional<int> axis = find_axis(axes, 'N');
  if (!axis || input[*axis] == 1) return target;
  if (target.empty()) return std::nullopt;
  if (*axis > 0 && target.back() == input[*axis]) return Sizes(target.begin(), target.end() - 1);
  if (target.front() == input[*axis]) return Sizes(target.begin() + 1, target.end());
  return std::nullopt;
}

Reading fit_reading(const std::string& axes, const Sizes& input, const Sizes& target) {
  if (target.empty()) return {axes, false, 1, 4};
  Sizes spatial = spatial_sizes_of(axes, input);
  std::erase(spatial, 1);
  const int positions = spatial.size() > 1 ? 5 : 3;
  if (target == spatial) return {axes, true, 1, positions};
  const bool has_channels = !spatial.empty() && (Sizes(target.begin() + 1, target.end()) == spatial ||
                                                 Sizes(target.begin(), target.end() - 1) == spatial);
  if (has_channels) return {axes, true, product(target) / product(spatial), positions};
  return {axes, false, product(target), target.size() > 1 ? 0 : target.front() <= several ? 3 : 2};
}

/// Training's own rule settles near ties, and where it is silent the channels could be anywhere.
void keep_the_doubtful(std::vector<Reading>& readings, const Sizes& shape) {
  const std::optional<std::string> by_rule = guess_axes(shape);
  std::stable_sort(readings.begin(), readings.end(), [&](const Reading& left, const Reading& right) {
    return std::pair(left.score, left.axes == by_rule) > std::pair(right.score, right.axes == by_rule);
  });
  const Reading best = readings.front();
  const int margin = best.axes == by_rule ? 0 : !by_rule && best.axes.front() == 'N' ? 2 : 1;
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

std::vector<Reading> likely_readings(const InputEvidence& input, const StoredArray* target) {
  const Sizes& shape = input.array.shape;
  const std::optional<std::string> stated = valid_attribute(input.array);
  std::vector<Reading> readings;
  for (const std::string& axes : stated ? std::vector{*stated} : all_readings(shape.size(), input.facts.from_matlab)) {
    if (!stated && !input.alike && !find_axis(axes, 'N')) continue;
    const std::optional<Sizes> sizes = target ? target_sizes(axes, shape, target->shape) : std::nullopt;
    if (target != nullptr && !sizes) continue;
    Reading reading = sizes ? fit_reading(axes, shape, *sizes) : Reading{axes};
    // Any array would pass for the target of a lone file that is one sample.
    if (!stated && !find_axis(axes, 'N') && input.files == 1 && sizes && target_likeness(target->dataset) <= 0)
      continue;
    reading.score += score_sample_shape(axes, input) + score_sample_axis(axes, input, target);
    readings.push_back(reading);
  }
  if (!readings.empty()) keep_the_doubtful(readings, shape);
  return readings;
}

std::string explain_reading(const std::string& axes, const std::vector<int64_t>& shape) {
  const auto size_of_axis = [&](char letter) {
    const std::optional<int> axis = find_axis(axes, letter);
    return axis ? shape[*axis] : 1;
  };
  std::vector<std::string> extent;
  for (const char letter : spatial_letters(3)) {
    if (find_axis(axes, letter)) extent.push_back(std::to_string(size_of_axis(letter)));
  }
  return fmt::format("{} a file, of {}{}{}", counted(size_of_axis('N'), "sample"),
                     counted(size_of_axis('C'), "channel"), extent.empty() ? "" : " on ", join(extent, "x"));
}

}  // namespace hpctrain
