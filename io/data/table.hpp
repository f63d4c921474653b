#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "io/data/dataset.hpp"
#include "io/data/extra_fields.hpp"
#include "io/data/integrity/file_watch.hpp"

namespace hpctrain::data {

class SelectedData;

/// The rows of a list of files, whether they are held out or not, with a reader for each field.
struct Table {
  /// All ranks call it.
  static std::shared_ptr<Table> open(const config::DataSettings& settings, Split split, const TargetRules& rules,
                                     RankGroup& ranks, const ReadingOptions& options);
  Table(ShardIndex index, std::unique_ptr<SelectedData> selections, const config::DataSettings& settings,
        const TargetRules& rules, ReadingOptions given, const RankGroup& ranks);
  ~Table();

  /// Selects all rows, or those of a split if a fraction is held out.
  RowSelection select_rows(const config::DataSettings& settings, Split split) const;
  /// The columns that read files.
  std::vector<Column*> stored_columns();
  const Targets& needed_targets(const std::string& section = "") const;
  size_t target_bytes() const { return targets ? targets->sample_bytes() : 0; }

  /// Returns the leading samples, at most `most`, that are consecutive rows of one shard.
  template <typename SampleAt>
  Rows leading_rows(const RowSelection& selection, int64_t most, SampleAt sample_at) const {
    const int64_t first = checked_row(selection, sample_at(0));
    const size_t shard = std::upper_bound(starts.begin(), starts.end(), first) - starts.begin() - 1;
    most = std::min(most, starts[shard + 1] - first);
    int64_t count = 1;
    while (count < most && checked_row(selection, sample_at(count)) == first + count) ++count;
    return {shard, first - starts[shard], count};
  }

  /// Calls `visit(rows)` for the runs of rows that some consecutive samples are.
  template <typename Visit>
  void for_each_run(const RowSelection& selection, int64_t first, int64_t count, Visit visit) const {
    for (const int64_t end = first + count; first < end;) {
      const Rows run = leading_rows(selection, end - first, [&](int64_t index) { return first + index; });
      visit(run);
      first += run.count;
    }
  }

  ReadingOptions options;
  std::unique_ptr<SelectedData> selected;  ///< null where the samples are the rows of datasets
  int64_t files;
  bool surveyed;
  std::string axes;
  config::DataAxes resolved_axes;
  bool samples_are_times;
  FileWatch watch;
  Inputs inputs;
  std::optional<Targets> targets;
  ExtraReaders extras;
  std::vector<int64_t> starts{0};  ///< each shard's first row, and then the number of rows

 private:
  static int64_t checked_row(const RowSelection& selection, int64_t sample);
};

}  // namespace hpctrain::data
