#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>

#include "core/ranges.hpp"
#include "io/config/settings.hpp"

namespace hpctrain::data {

/// Which of a split's rows are the samples of a Dataset. To spread the held-out ones, the rows are cut into as many
/// equal runs, and one is drawn from each: so data that is sorted, or that repeats with a period, is still divided
/// fairly. The draw depends on the two counts alone, and must never change.
class RowSelection {
 public:
  /// `held` of `rows` are held out, fewer than all. It selects those if `selects_held`, and else the others.
  RowSelection(int64_t rows, int64_t held, bool selects_held,
               config::ValidationSplit split = config::ValidationSplit::spread)
      : rows_(rows), held_(held), selects_held_(selects_held), split_(split) {}

  /// The same for given rows. Those in neither list are in neither split.
  RowSelection(int64_t rows, const IndexRanges& trained, const IndexRanges& held, bool selects_held,
               config::ValidationSplit split);

  int64_t rows() const { return rows_; }
  int64_t held() const { return held_; }
  config::ValidationSplit split() const { return split_; }
  int64_t size() const { return listed_ ? own().before.back() : selects_held_ ? held_ : rows_ - held_; }
  RowSelection the_others() const;
  /// Returns the training rows of an earlier split with those counts, if these rows can have begun with its own.
  std::optional<RowSelection> as_trained(int64_t samples, int64_t held, config::ValidationSplit split) const;
  bool contains(int64_t row) const { return row < rows_ && samples_before(row + 1) > samples_before(row); }

  /// Rows ascend with their samples.
  int64_t row_of(int64_t sample) const;
  /// `row` may be the number of rows.
  int64_t samples_before(int64_t row) const;

 private:
  struct Listed {
    IndexRanges ranges;
    std::vector<int64_t> before{0};  ///< the samples before each range, and then all
  };

  int64_t held_row(int64_t run) const;
  const Listed& own() const { return (*listed_)[selects_held_ ? 1 : 0]; }

  int64_t rows_;
  int64_t held_;
  bool selects_held_;
  config::ValidationSplit split_;
  std::shared_ptr<const std::array<Listed, 2>> listed_;
};

}  // namespace hpctrain::data
