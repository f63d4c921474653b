#include "io/data/targets.hpp"

#include <fmt/core.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <utility>

#include "core/text.hpp"
#include "io/data/shared_work.hpp"
#include "io/data/volumes/position_hash.hpp"

namespace hpctrain::data {
namespace {

/// This stands in for the number of classes until the model is known.
constexpr int64_t most_classes = std::numeric_limits<int32_t>::max();

constexpr const char* soft_label_advice =
    "A target with a value for each class holds probabilities, or is one-hot. For several yes-or-no labels, set "
    "train.loss = bce. For a class at each position, the model needs an output at each.";

bool is_label(double value, int64_t classes) {
  return value >= 0 && value < static_cast<double>(classes) && value == static_cast<int32_t>(value);
}

/// Marks the ignored labels, and tells whether the others are classes. The loop has no early exit, so that it
/// vectorises.
bool mark_and_check(std::span<int32_t> labels, std::optional<int64_t> ignore_index, int64_t classes) {
  const bool ignores = ignore_index && std::in_range<int32_t>(*ignore_index);
  const auto ignored = static_cast<int32_t>(ignore_index.value_or(0));
  const auto end = static_cast<uint32_t>(classes);
  int others = 0;
  for (int32_t& label : labels) {
    const bool is_ignored = ignores & (label == ignored);
    others |= is_ignored | (static_cast<uint32_t>(label) < end) ? 0 : 1;
    label = is_ignored ? ignored_label : label;
  }
  return others == 0;
}

/// Resizing or averaging a mask leaves rounding errors.
bool is_probability(double value) { return value >= -1e-5 && value <= 1 + 1e-5; }

std::optional<double> stored_ignored_label(const TargetRules& rules) {
  return rules.ignore_index ? std::optional(static_cast<double>(*rules.ignore_index)) : std::nullopt;
}

bool is_too_large(double value) { return std::abs(value) > std::numeric_limits<float>::max(); }

void spread_over_channels(std::vector<double>& values, double neutral, int64_t channels, std::string_view key) {
  if (values.size() <= 1) values.assign(channels, values.empty() ? neutral : double{values.front()});
  if (std::ssize(values) == channels) return;
  throw Error(
      ExitCode::bad_config,
      fmt::format("{} has {} values, but the targets have {}", key, values.size(), counted(channels, "channel")),
      "Give one value, or one for each channel.");
}

Error bad_target(const Shard& shard, int64_t row, double value, const TargetRules& rules, int64_t classes,
                 std::optional<int64_t> channel) {
  const auto fault = [&](const std::string& problem, const std::string& advice) {
    return data_fault(shard, row, problem, advice, channel);
  };
  if (rules.are_weights) {
    return fault(
        fmt::format("the weight {:g} is {}", value, std::isfinite(value) ? "too large for float32" : "not finite"),
        "Repair it. A weight of 0 leaves a sample or a position out.");
  }
  if (!std::isfinite(value)) {
    return std::isnan(value)
               ? fault("the target holds NaN",
                       "Repair or remove the sample. If NaN means that there is no target, set data.missing = nan.")
               : fault("the target holds infinity", "Repair or remove the sample.");
  }
  if (rules.probabilities && rules.loss.has_classes()) {
    return fault(fmt::format("the target {:.9g} is not from 0 to 1", value), soft_label_advice);
  }
  if (rules.probabilities) {
    return fault(fmt::format("the target {:.9g} is not from 0 to 1", value),
                 "Store 0 and 1, or probabilities, for bce, or name two other labels in data.classes. For class "
                 "numbers, set train.loss = cross_entropy.");
  }
  if (rules.kind == TargetKind::values) {
    return fault(fmt::format("the target {:g} is too large for float32", value), "Rescale the targets.");
  }
  if (value != std::floor(value)) {
    return fault(fmt::format("the label {:.9g} is not a whole number", value),
                 "Labels are class numbers. To predict values instead, set train.loss = mse.");
  }
  const std::string to_ignore =
      rules.may_ignore && !rules.ignore_index
          ? fmt::format(" If it means that there is no label, set train.ignore_index = {:.0f}.", value)
          : "";
  if (classes == most_classes) {
    return fault(fmt::format("the label {:.0f} is out of range", value),
                 "Labels are class numbers, counted from 0." + to_ignore);
  }
  return fault(
      fmt::format("the label {:.0f} is out of range: the model's classes are 0 to {}", value, classes - 1),
      "Labels count from 0. Correct the label, give the model more outputs, or list the labels in data.classes." +
          to_ignore);
}

/// Writes `convert(value, channel)`.
template <typename From, typename T, typename Convert>
void write_in_model_order(const From* sample, const Walk& walk, T* out, Convert convert) {
  const auto& [sizes, strides] = walk;
  for (int64_t d = 0; d < sizes[0]; ++d) {
    for (int64_t h = 0; h < sizes[1]; ++h) {
      // A plain line of one channel gets a loop of its own, which vectorises.
      const bool is_plain = sizes[3] == 1 && strides[2] == 1;
      const From* line = sample + d * strides[0] + h * strides[1];
      if (is_plain)
        out = std::transform(line, line + sizes[2], out, [&](From value) { return static_cast<T>(convert(value, 0)); });
      for (int64_t w = 0; w < sizes[2] && !is_plain; ++w) {
        const From* position = line + w * strides[2];
        for (int64_t c = 0; c < sizes[3]; ++c) *out++ = static_cast<T>(convert(position[c * strides[3]], c));
      }
    }
  }
}

}  // namespace

Targets::Targets(std::vector<Shard> shards, TargetShape shape, std::vector<Geometry> geometries,
                 const TargetRules& rules, std::string input_axes, const config::DataSettings& settings, int readers,
                 bool may_map)
    : column_(std::move(shards), readers, stored_ignored_label(rules), may_map),
      shape_(std::move(shape)),
      geometries_(std::move(geometries)),
      rules_(rules),
      input_axes_(std::move(input_axes)),
      classes_(most_classes),
      mean_(settings.target_mean),
      std_(settings.target_std) {
  if (settings.classes) set_classes(*settings.classes);
}

void Targets::set_classes(std::vector<int64_t> labels) {
  class_labels_ = std::move(labels);
  largest_label_.reset();
}

std::string Targets::describe_classes() const {
  return fmt::format("{} {} {}", static_cast<int>(rules_.kind), fmt::join(class_labels_, ","),
                     rules_.ignore_index ? std::to_string(*rules_.ignore_index) : "");
}

std::vector<Rows> Targets::pieces() const {
  std::vector<Rows> pieces;
  for (size_t number = 0; number < shards().size(); ++number) {
    const Shard& shard = shards()[number];
    const int64_t piece_rows = std::max<int64_t>(1, (1 << 18) / shard.sample_elements());
    const std::vector<Roi> parts = geometries_.empty() ? std::vector<Roi>(1) : geometries_[number].pieces(shard);
    for (int64_t row = 0; row < shard.rows() && parts.size() == 1; row += piece_rows)
      pieces.push_back({number, row, std::min(piece_rows, shard.rows() - row)});
    for (int64_t row = 0; row < shard.rows() && parts.size() > 1; ++row) {
      for (const Roi& roi : parts) pieces.push_back(geometries_[number].rows_of(shard, {number, row, roi}));
    }
  }
  return pieces;
}

// The first piece usually settles the question, so the labels are read in rounds that double in size.
LabelSurvey Targets::survey_labels(RankGroup& ranks) const {
  constexpr int64_t values_that_settle_a_mask = 1 << 26;
  const auto survey_piece = [this, ignored = stored_ignored_label(rules_)](const Rows& piece) {
    std::vector<double> values(column_.values_in(piece));
    read_naming_the_row(piece, [&](const Rows& rows) {
      column_.read(rows, ElementType::float64, reinterpret_cast<std::byte*>(values.data()));
    });
    LabelSurvey seen;
    for (const double value : values) {
      // A NaN that nothing marks is left for reading to refuse, which can name its row.
      if (std::isnan(value) && shards()[piece.shard].array.may_lack_values()) continue;
      if (std::isnan(value)) return LabelSurvey{0, 1, false};
      if (value != ignored) seen.add({value, value, value == 0 || value == 255});
    }
    return seen;
  };
  const std::vector<Rows> all = pieces();
  LabelSurvey seen{.only_0_and_255 = column_.sample_elements() > 1};
  int64_t values = 0;
  for (int64_t first = 0; first < std::ssize(all); first = 2 * first + 1) {
    const int64_t count = std::min(first + 1, std::ssize(all) - first);
    for (const LabelSurvey& part : share_work(ranks, count, [&](int64_t at) { return survey_piece(all[first + at]); }))
      seen.add(part);
    for (int64_t at = first; at < first + count; ++at) values += column_.values_in(all[at]);
    if (seen.least < seen.greatest && (!seen.only_0_and_255 || values >= values_that_settle_a_mask)) break;
  }
  return seen;
}

std::span<double>::iterator Targets::map_to_classes(std::span<double> values, bool may_lack) const {
  const std::optional<double> ignored = stored_ignored_label(rules_);
  // Neighbouring positions mostly share a label.
  auto found = class_labels_.begin();
  for (auto value = values.begin(); value != values.end(); ++value) {
    const auto is_it = [&](int64_t label) { return static_cast<double>(label) == *value; };
    if (*value == ignored || (may_lack && std::isnan(*value))) {
      if (rules_.kind == TargetKind::labels) *value = ignored_label;
      continue;
    }
    if (!is_it(*found)) found = std::ranges::find_if(class_labels_, is_it);
    if (found == class_labels_.end()) return value;
    *value = static_cast<double>(found - class_labels_.begin());
  }
  return values.end();
}

std::span<const double> Targets::read_checked(const Rows& rows) const {
  thread_local std::vector<double> scratch;
  const size_t count = column_.values_in(rows);
  if (scratch.size() < count) scratch.resize(count);
  column_.read(rows, ElementType::float64, reinterpret_cast<std::byte*>(scratch.data()));
  const std::span<double> values(scratch.data(), count);
  const Shard& shard = shards()[rows.shard];
  const bool may_lack = rules_.allows_nan || (shard.array.may_lack_values() && !rules_.are_weights);
  auto bad = values.begin();
  if (!class_labels_.empty()) {
    bad = map_to_classes(values, may_lack);
  } else if (rules_.kind == TargetKind::labels) {
    for (const std::optional<double> ignored = stored_ignored_label(rules_); bad != values.end(); ++bad) {
      if (*bad == ignored || (may_lack && std::isnan(*bad))) {
        *bad = ignored_label;
      } else if (!is_label(*bad, classes_)) {
        break;
      }
    }
  } else {
    bad = std::ranges::find_if_not(values, [&](double value) {
      return (rules_.probabilities ? is_probability(value) : std::isfinite(value)) || (may_lack && std::isnan(value));
    });
  }
  if (bad == values.end()) return values;
  const int64_t each = std::ssize(values) / rows.count, place = bad - values.begin();
  const int64_t row = rows.first + place / each;
  // The channels of a composed sample come first.
  const auto channel = shard.composed.rows ? std::optional(place % each / (each / shard.array.shape[1])) : std::nullopt;
  if (class_labels_.empty() || !std::isfinite(*bad)) throw bad_target(shard, row, *bad, rules_, classes_, channel);
  throw data_fault(shard, row,
                   fmt::format("the label {:.9g} is not among the classes {}", *bad, fmt::join(class_labels_, ", ")),
                   "List every stored label in data.classes, or write `labels` there if they are the class numbers.");
}

std::span<const int32_t> Targets::read_labels(const Rows& rows) const {
  thread_local std::vector<int32_t> scratch;
  const size_t count = column_.values_in(rows);
  if (scratch.size() < count) scratch.resize(count);
  const std::span<int32_t> labels(scratch.data(), count);
  // Masks are mostly small integers, for which the way through doubles would cost as much as decoding them.
  if (class_labels_.empty() && holds(as_stored(ElementType::int32), shards()[rows.shard].array.value_type())) {
    column_.read(rows, ElementType::int32, reinterpret_cast<std::byte*>(labels.data()));
    if (mark_and_check(labels, rules_.ignore_index, classes_)) return labels;
  }
  std::ranges::transform(read_checked(rows), labels.begin(), [](double label) { return static_cast<int32_t>(label); });
  return labels;
}

int64_t Targets::scan(RankGroup& ranks) const {
  if (largest_label_ && *largest_label_ < classes_) return *largest_label_;
  const std::vector<Rows> all = pieces();
  const std::vector<int32_t> largest = share_work(ranks, std::ssize(all), [&](int64_t piece) {
    int32_t label = 0;
    read_naming_the_row(all[piece], [&](const Rows& rows) {
      if (rules_.kind != TargetKind::labels) return static_cast<void>(read_checked(rows));
      label = std::max(label, std::ranges::max(read_labels(rows)));
    });
    return label;
  });
  return largest_label_.emplace(std::ranges::max(largest));
}

int64_t Targets::infer_outputs(const Shape& positions, RankGroup& ranks) const {
  if (rules_.kind != TargetKind::labels)
    return geometries_.empty() ? target_channels(shape_, positions, input_axes_) : geometries_.front().shape.channels;
  const Shape as_values{target_channels(shape_, positions, input_axes_), positions.extent, positions.rank};
  if (are_soft_labels(as_values)) return as_values.channels;
  return class_labels_.empty() ? scan(ranks) + 1 : std::ssize(class_labels_);
}

bool Targets::are_soft_labels(const Shape& output) const {
  return rules_.kind == TargetKind::labels && rules_.loss.kind == LossKind::cross_entropy && output.channels > 1 &&
         geometries_.empty() && class_labels_.empty() && fit_target(shape_, TargetKind::values, output, input_axes_);
}

bool Targets::may_lack_values() const {
  return std::ranges::any_of(shards(), [](const Shard& shard) { return shard.array.may_lack_values(); });
}

void Targets::scale_as(const config::DataSettings& settings) {
  mean_ = settings.target_mean;
  std_ = settings.target_std;
  if (channels_ > 0) spread_scaling();
}

void Targets::spread_scaling() {
  spread_over_channels(mean_, 0, channels_, "data.target_mean");
  spread_over_channels(std_, 1, channels_, "data.target_std");
}

void Targets::take_as_it_is(const Shape& shape) {
  fit_to(shape);
  channels_ = shape.channels;
  spread_scaling();
}

void Targets::add_moments(const Rows& rows, std::vector<Moments>& moments) const {
  std::vector<double> values(column_.values_in(rows));
  column_.read(rows, ElementType::float64, reinterpret_cast<std::byte*>(values.data()));
  const Walk walk = rows.box ? geometries_[rows.shard].walk_of(*rows.box) : walk_;
  const int64_t channels = walk.sizes[3], stride = channels > 1 ? walk.strides[3] : std::ssize(values);
  moments.resize(channels);
  for (int64_t start = 0; start < std::ssize(values); start += stride) {
    Moments& own = moments[start / stride % channels];
    for (const double value : std::span(values).subspan(start, stride)) own.add(value);
  }
}

void Targets::fit_to(const Shape& output) {
  Shape whole = output;
  if (!geometries_.empty()) whole.extent = geometries_.front().shape.extent;
  const std::optional<Walk> walk = fit_target(shape_, rules_.kind, whole, input_axes_);
  if (!walk) {
    const Shard& shard = shards().front();
    const std::string stored = column_.sample_elements() == 1 ? "one value" : shape_text(shard.sample_shape());
    throw Error(ExitCode::bad_config,
                fmt::format("{}: a sample's target is {}, which does not fit the model's output of {}",
                            place_of(shard.array), stored, to_string(output)),
                rules_.kind == TargetKind::labels
                    ? "This loss takes a class number for each position of the output; cross_entropy alone, on whole "
                      "samples, also takes a probability for each class. "
                      "Change the model, train.loss or data.target_axes."
                    : "This loss takes one value for each element of the output. Change the model, train.loss or "
                      "data.target_axes.");
  }
  walk_ = *walk;
}

void Targets::match(const Shape& output, RankGroup& ranks) {
  if (are_soft_labels(output)) {
    has_soft_labels_ = rules_.probabilities = true;
    rules_.kind = TargetKind::values;
  }
  fit_to(output);
  if (rules_.kind == TargetKind::values) {
    channels_ = output.channels;
    spread_scaling();
    if (!rules_.probabilities) return;
  } else {
    classes_ = std::min(output.channels, most_classes);
    if (std::ssize(class_labels_) > classes_) {
      throw Error(ExitCode::bad_config,
                  fmt::format("the labels {} are {} classes, but the model has {}", fmt::join(class_labels_, ", "),
                              class_labels_.size(), counted(classes_, "output")),
                  "Give the model an output for each class. For one output and two classes, set train.loss = bce.");
    }
  }
  // One value a sample is cheap to check now, and then a bad one cannot end the job hours in.
  if (column_.sample_elements() == 1) scan(ranks);
}

void Targets::deliver(const Rows& rows, const Walk& walk, std::byte* out) const {
  const int64_t each = column_.values_in(rows) / rows.count;
  if (rules_.kind == TargetKind::labels) {
    const std::span<const int32_t> labels = read_labels(rows);
    for (int64_t start = 0; start < std::ssize(labels); start += each)
      write_in_model_order(&labels[start], walk, reinterpret_cast<int32_t*>(out) + start,
                           [](int32_t label, int64_t) { return label; });
    return;
  }
  const std::span<const double> values = read_checked(rows);
  for (int64_t row = 0; row < rows.count; ++row) {
    write_in_model_order(
        &values[row * each], walk, reinterpret_cast<float*>(out) + row * each, [&](double value, int64_t channel) {
          const double scaled = (value - mean_[channel]) / std_[channel];
          if (is_too_large(scaled))
            throw bad_target(shards()[rows.shard], rows.first + row, scaled, rules_, classes_, channel);
          return scaled;
        });
  }
  if (has_soft_labels_) check_sums(rows, reinterpret_cast<const float*>(out));
}

void Targets::check_sums(const Rows& rows, const float* delivered) const {
  constexpr double rounding = 0.02;
  for (int64_t start = 0; start < column_.values_in(rows); start += channels_) {
    const double sum = std::accumulate(delivered + start, delivered + start + channels_, 0.0);
    if (!(std::abs(sum - 1) > rounding)) continue;
    throw data_fault(shards()[rows.shard], rows.first + start / column_.sample_elements(),
                     fmt::format("the probabilities of the classes add up to {:.4g}", sum), soft_label_advice);
  }
}

void Targets::read(const Rows& rows, std::byte* samples) const { deliver(rows, walk_, samples); }

void Targets::read(const Part& part, std::byte* target) const {
  const Rows rows = geometries_[part.shard].rows_of(shards()[part.shard], part);
  deliver(rows, geometries_[part.shard].walk_of(rows.box.value()), target);
}

uint64_t Targets::hash(const Part& part, Checked checked) const {
  const Geometry& geometry = geometries_[part.shard];
  const Rows rows = geometry.rows_of(shards()[part.shard], part);
  std::vector<double> unchecked(checked == Checked::yes ? 0 : column_.values_in(rows));
  if (checked == Checked::no) column_.read(rows, ElementType::float64, reinterpret_cast<std::byte*>(unchecked.data()));
  const double* values = checked == Checked::yes ? read_checked(rows).data() : unchecked.data();
  const auto [d, h, w, channel_stride] = geometry.walk_of(rows.box.value()).strides;
  uint64_t sum = 0;
  for (int64_t channel = 0; channel < geometry.shape.channels; ++channel)
    sum +=
        hash_positions<double>(values + channel * channel_stride, {d, h, w}, part.roi, geometry.shape.extent, channel);
  return sum;
}

void Targets::add_to_hash(const Rows& rows, ValueHash& hash) const {
  std::vector<double> values(rows.count * column_.sample_elements());
  column_.read(rows, ElementType::float64, reinterpret_cast<std::byte*>(values.data()));
  for (const double value : values) hash.add(value);
}

}  // namespace hpctrain::data
