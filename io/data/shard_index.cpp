#include "io/data/shard_index.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/split_survey.hpp"

namespace hpctrain {
namespace {

constexpr std::string_view target_axes_key = "data.target_axes";
/// The bytes of the largest batch of such samples still fit 64 bits.
constexpr int64_t most_sample_elements = int64_t{1} << 34;

Error disagreement(const StoredArray& array, const std::string& has, const StoredArray& first,
                   const std::string& first_has) {
  return data_fault(array, fmt::format("it has {}, but {} has {}", has, first.file, first_has),
                    "All shards must hold samples of one shape. Narrow the pattern, or write the odd one again.");
}

/// Writers leave a shard without samples in many shapes, such as (0) and (0, 0).
bool holds_no_samples(const ArrayPair& pair, bool with_targets, const std::optional<std::string>& axes) {
  return product(pair.input.shape) == 0 && (!with_targets || product(pair.target.shape) == 0) &&
         (!axes || find_axis(lower_case(*axes), 'n'));
}

void check_shard(const Shard& shard) {
  const StoredArray& array = shard.array;
  const int64_t elements = product(shard.sample_shape());
  if (elements == 0 || elements > most_sample_elements) {
    throw data_fault(array, "its samples have the shape " + shape_text(shard.sample_shape()),
                     "A sample must hold from 1 to 2^34 values. Check which axis is N.");
  }
  check_written(shard);
}

Shard input_shard(StoredArray array, const ShardIndex& index, const std::optional<std::string>& setting) {
  Shard shard{std::move(array), find_axis(index.input_axes, 'N')};
  if (index.inputs.empty()) return shard;
  const Shard& first = index.inputs.front();
  if (shard.array.shape.size() != first.array.shape.size() || shard.sample_shape() != first.sample_shape()) {
    throw disagreement(shard.array, "the shape " + shape_text(shard.array.shape), first.array,
                       shape_text(first.array.shape));
  }
  const std::string axes = stated_axes(shard.array, setting, "data.input_axes").value_or(index.input_axes);
  if (axes != index.input_axes) throw disagreement(shard.array, "the axes " + axes, first.array, index.input_axes);
  return shard;
}

/// A letter or a space for each axis of `shape`, since axes of length 1 need no letter. Nothing if they do not fit.
std::optional<std::string> spread_letters(std::string letters, const std::vector<int64_t>& shape, int64_t rows) {
  if (letters.size() == shape.size()) return letters;
  if (rows == 1) std::erase(letters, 'N');
  std::string spread;
  size_t used = 0;
  for (const int64_t size : shape) spread += size == 1 || used++ >= letters.size() ? ' ' : letters[used - 1];
  return used == letters.size() ? std::optional(spread) : std::nullopt;
}

std::pair<Shard, TargetShape> target_shard(StoredArray array, const Shard& input,
                                           const std::optional<std::string>& setting) {
  std::optional<std::string> axes = stated_axes(array, setting, target_axes_key);
  if (axes && input.sample_axis && !find_axis(*axes, 'N')) {
    throw axes_fault(array, setting, target_axes_key, "lacks N, which the inputs have");
  }
  if (axes) {
    axes = spread_letters(*axes, array.shape, input.rows());
    if (!axes) throw axes_fault(array, setting, target_axes_key, "does not fit the shape " + shape_text(array.shape));
  }
  std::optional<int> sample_axis = axes ? find_axis(*axes, 'N') : std::nullopt;
  if (!axes && input.sample_axis && !array.shape.empty())
    sample_axis = guess_target_sample_axis({&array, 1}, input.rows(), input.has_samples_last());
  TargetShape shape;
  for (int axis = 0; axis < std::ssize(array.shape); ++axis) {
    if (axis == sample_axis || array.shape[axis] == 1) continue;
    shape.sizes.push_back(array.shape[axis]);
    if (axes) shape.axes += (*axes)[axis];
  }
  return {Shard{std::move(array), sample_axis}, shape};
}

void check_pairing(const Shard& input, const Shard& target) {
  if (target.rows() == input.rows()) return;
  throw data_fault(
      target.array,
      fmt::format("it has {}, but {} has {}", counted(target.rows(), "target"),
                  input.array.file == target.array.file ? "dataset " + input.array.dataset : place_of(input.array),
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

void add_shard(ShardIndex& index, ArrayPair pair, bool with_targets, const DataSettings& settings) {
  if (index.inputs.empty()) index.input_axes = input_axes(pair.input, settings.input_axes);
  Shard input = input_shard(std::move(pair.input), index, settings.input_axes);
  if (with_targets) {
    auto [target, shape] = target_shard(std::move(pair.target), input, settings.target_axes);
    check_pairing(input, target);
    merge_target_shape(index, shape, target.array);
    index.targets.push_back(std::move(target));
  }
  check_shard(input);
  if (with_targets) check_shard(index.targets.back());
  index.inputs.push_back(std::move(input));
}

}  // namespace

ShardIndex index_shards(const DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                        const ReadingOptions& options) {
  std::vector<ArrayPair> pairs = survey_split(settings, split, with_targets, ranks, options);
  ShardIndex index{.files = std::ssize(pairs)};
  for (ArrayPair& pair : pairs) {
    if (holds_no_samples(pair, with_targets, settings.input_axes)) continue;
    index.surveyed |= pair.opened;
    add_shard(index, std::move(pair), with_targets, settings);
    ranks.note_progress();
  }
  if (index.inputs.empty()) {
    throw Error(ExitCode::bad_data,
                fmt::format("{}: there are no samples in {}", source_name(split, options),
                            join(split == Split::train ? settings.train : settings.validation, ", ")),
                "Every file that matches is empty. Check the program that wrote them.");
  }
  index.axes.input = index.input_axes;
  return index;
}

}  // namespace hpctrain
