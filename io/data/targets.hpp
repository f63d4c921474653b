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

  // These are only for data with patches.
  const Geometry& geometry(size_t shard) const { return geometries_[shard]; }
  void read(const Part& part, std::byte* target) const;
  uint64_t hash(const Part& part, Checked checked) const;

 private:
  void fit_to(const Shape& output);
  /// The result is valid until the thread's next call. Labels are as they will be delivered.
  std::span<const double> read_checked(const Rows& rows) const;
  std::span<const int32_t> read_labels(const Rows& rows) const;
  /// Turns stored labels into their classes, and gives the first that has none, or else the end.
  std::span<double>::iterator map_to_classes(std::span<double> values) const;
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
  std::vector<int64_t> class_labels_;  ///< empty where the labels are the classes
  std::vector<double> mean_;           ///< one for each channel, once matched
  std::vector<double> std_;
  mutable std::optional<int64_t> largest_label_;
};

}  // namespace hpctrain::data
