#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/samples.hpp"
#include "core/services.hpp"
#include "io/data/column.hpp"
#include "io/data/integrity/fingerprint.hpp"
#include "io/data/moments.hpp"
#include "io/data/target_layout.hpp"
#include "io/data/target_rules.hpp"
#include "io/data/volumes/geometry.hpp"

namespace hpctrain::data {

/// The field of targets of a split, checked and delivered as TargetRules say. The calls are those of Dataset.
class Targets {
 public:
  /// There are `geometries` only for data with patches.
  Targets(std::vector<Shard> shards, TargetShape shape, std::vector<Geometry> geometries, const TargetRules& rules,
          std::string input_axes, const config::DataSettings& settings, int readers, bool may_map);

  Column& column() { return column_; }
  const Column& column() const { return column_; }
  const std::vector<Shard>& shards() const { return column_.shards(); }
  const TargetShape& shape() const { return shape_; }
  TargetKind kind() const { return rules_.kind; }
  size_t sample_bytes() const { return 4 * column_.sample_elements(); }

  /// Whether target_mean and target_std apply.
  bool is_scaled() const { return rules_.kind == TargetKind::values && !rules_.probabilities; }
  /// Whether `match` has found labels to be probabilities of the classes, which are then delivered as values.
  bool has_soft_labels() const { return has_soft_labels_; }
  bool may_lack_values() const;
  const std::vector<double>& deviations() const { return std_; }
  /// It must not be called while another thread reads.
  void scale_as(const config::DataSettings& settings);
  /// Takes the place of `match` for values that have their own shape.
  void take_as_it_is(const Shape& shape);
  /// Adds the stored values to each channel's, once they are matched. Missing ones count as not finite.
  void add_moments(const Rows& rows, std::vector<Moments>& moments) const;

  LabelSurvey survey_labels(RankGroup& ranks) const;
  void set_classes(std::vector<int64_t> labels);
  /// Changes with how stored labels become classes.
  std::string describe_classes() const;
  /// `positions` are those of the model's output.
  int64_t infer_outputs(const Shape& positions, RankGroup& ranks) const;
  void match(const Shape& output, RankGroup& ranks);
  void read(const Rows& rows, std::byte* samples) const;
  /// Adds the values in stored order, unchecked.
  void add_to_hash(const Rows& rows, ValueHash& hash) const;

  bool has_geometries() const { return !geometries_.empty(); }
  // These are only for data with patches.
  const Geometry& geometry(size_t shard) const { return geometries_[shard]; }
  void read(const Part& part, std::byte* target) const;
  uint64_t hash(const Part& part, Checked checked) const;

 private:
  /// Whether they fit cross entropy's output as probabilities, and not as labels.
  bool are_soft_labels(const Shape& output) const;
  void fit_to(const Shape& output);
  void spread_scaling();
  /// Throws unless each position's probabilities add up to 1.
  void check_sums(const Rows& rows, const float* delivered) const;
  /// The result is valid until the thread's next call. Labels are as they will be delivered.
  std::span<const double> read_checked(const Rows& rows) const;
  std::span<const int32_t> read_labels(const Rows& rows) const;
  /// Turns stored labels into their classes, and gives the first that has none, or else the end.
  std::span<double>::iterator map_to_classes(std::span<double> values, bool may_lack) const;
  /// Returns all rows, in pieces that are worth a task each.
  std::vector<Rows> pieces() const;
  /// Reads and checks every target, unless all are known to be good, and gives the largest label.
  int64_t scan(RankGroup& ranks) const;
  /// `walk` is through one of the rows.
  void deliver(const Rows& rows, const Walk& walk, std::byte* out) const;

  Column column_;
  TargetShape shape_;
  std::vector<Geometry> geometries_;
  TargetRules rules_;
  std::string input_axes_;
  Walk walk_;
  int64_t classes_;
  int64_t channels_ = 0;  ///< of values, once matched
  bool has_soft_labels_ = false;
  std::vector<int64_t> class_labels_;  ///< empty where the labels are the classes
  std::vector<double> mean_;           ///< one for each channel, once matched
  std::vector<double> std_;
  mutable std::optional<int64_t> largest_label_;
};

}  // namespace hpctrain::data
