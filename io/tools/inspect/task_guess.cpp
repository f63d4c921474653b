#include "io/tools/inspect/task_guess.hpp"

#include <algorithm>
#include <iterator>
#include <map>

#include "core/samples.hpp"
#include "io/tools/inspect/names.hpp"

namespace hpctrain::tools {
namespace {

using ValueCounts = std::map<int64_t, int64_t>;

bool holds_only(const ValueCounts& counts, int64_t low, int64_t high) {
  return counts.size() == 2 && counts.contains(low) && counts.contains(high);
}

/// Finds an ignore label: a negative value, or the largest of an unsigned type, that stands apart from two or more
/// classes.
std::optional<int64_t> mark_of_no_label(const ValueCounts& counts) {
  // The grey levels of an image come close to the top of their range, so a label must be this far from the rest.
  constexpr int64_t least_gap = 32;
  if (counts.size() < 3) return std::nullopt;
  const int64_t first = counts.begin()->first;
  const int64_t second = std::next(counts.begin())->first;
  if (first < 0) return second == 0 || second == 1 ? std::optional(first) : std::nullopt;
  const int64_t last = counts.rbegin()->first;
  const int64_t below = std::next(counts.rbegin())->first;
  // In a mask of 0, 128 and 255, all three are classes.
  const bool apart = last - below > least_gap && (below < least_gap || 4 * std::ssize(counts) > below);
  return first <= 1 && apart && (last == UINT8_MAX || last == UINT16_MAX) ? std::optional(last) : std::nullopt;
}

bool are_class_numbers(const ValueCounts& counts, const SetDataset& target, bool per_position) {
  constexpr int64_t few_classes = 256;
  constexpr int64_t shades_of_an_image = 200;
  if (counts.empty() || counts.begin()->first < 0) return false;
  const int64_t last = counts.rbegin()->first;
  if (per_position && std::ssize(counts) > shades_of_an_image && last < few_classes) return false;
  // Counts and years are whole too, but leave most smaller numbers unused.
  const bool is_integer = target.arrays.front().type.kind != data::NumberKind::floating;
  const bool is_named = target_likeness(target.path) > 0 && counts.begin()->first < few_classes;
  return 2 * std::ssize(counts) >= last || (is_integer && (last < few_classes || is_named));
}

TaskGuess guess_single_targets(const SetDataset& target, bool per_position) {
  constexpr int64_t most_listed = 32;
  ValueCounts counts = target.statistics->classes;
  if (holds_only(counts, -1, 1)) return {.meaning = TargetMeaning::classes, .classes = {-1, 1}};
  if (counts.size() == 3 && counts.contains(0) && counts.contains(1) && counts.contains(UINT8_MAX) &&
      !target.statistics->has_file_of_three_classes) {
    return {TargetMeaning::mixed_masks};
  }
  TaskGuess guess{TargetMeaning::classes, mark_of_no_label(counts)};
  if (guess.ignore_index) counts.erase(*guess.ignore_index);
  const bool is_mask = per_position && holds_only(counts, 0, UINT8_MAX);
  if (!is_mask && !are_class_numbers(counts, target, per_position)) return {TargetMeaning::values};
  // Labels that netCDF marks as missing are left out under any ignore_index.
  if (!guess.ignore_index && target.statistics->all.not_finite() > 0) guess.ignore_index = ignored_label;
  const int64_t first = counts.begin()->first;
  const int64_t last = counts.rbegin()->first;
  const bool sparse = 2 * std::ssize(counts) < last;
  // Whole numbers could be ages as well as classes, unless the name tells.
  if (target_likeness(target.path) <= 0 && std::ssize(counts) > most_listed) return {TargetMeaning::whole_numbers};
  if (is_mask || (first == 0 && !sparse)) return guess;
  if (std::ssize(counts) <= most_listed && 4 * std::ssize(counts) <= target.statistics->values()) {
    for (const auto& [label, count] : counts) guess.classes.push_back(label);
  } else if (first > 1 && !names_classes(target.path)) {
    return {TargetMeaning::whole_numbers};
  }
  return guess;
}

TaskGuess guess_several_targets(const SetDataset& target, int64_t channels) {
  const ValueCounts& counts = target.statistics->classes;
  if (!holds_only(counts, 0, 1)) return {TargetMeaning::values};
  return {counts.at(1) * channels == target.statistics->values() ? TargetMeaning::one_hot : TargetMeaning::flags};
}

}  // namespace

std::string fitting_classifier(const std::vector<int64_t>& extent) {
  constexpr int64_t least_to_pool_twice = 4;
  constexpr int64_t least_to_pool_five_times = 32;
  const int64_t shortest = extent.empty() ? 0 : std::ranges::min(extent);
  if (shortest < least_to_pool_twice) return "mlp";
  if (shortest < least_to_pool_five_times || extent.size() == 1) return "convnet";
  return extent.size() == 2 ? "resnet18" : "cosmoflow";
}

TaskGuess guess_task(const Choice& choice) {
  const Reading& reading = choice.readings.front();
  TaskGuess guess = reading.target_channels > 1 ? guess_several_targets(*choice.target, reading.target_channels)
                                                : guess_single_targets(*choice.target, reading.per_position);
  const Moments& all = choice.target->statistics->all;
  if (all.count() > 1 && all.least() == all.greatest()) guess = {TargetMeaning::constant};
  guess.model = reading.per_position
                    ? "unet"
                    : fitting_classifier(spatial_sizes_of(reading.axes, choice.input->arrays.front().shape));
  return guess;
}

}  // namespace hpctrain::tools
