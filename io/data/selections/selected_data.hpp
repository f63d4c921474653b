#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "io/data/index/shard_index.hpp"
#include "io/data/inputs.hpp"
#include "io/data/selections/forecast_channels.hpp"

namespace hpctrain::data {

/// A field whose shards are composed of selections. They are paired with those of every other, row for row.
struct ComposedField {
  ExtraField field;
  std::vector<Shard> shards;
  std::string axes;     ///< N, C and the grid
  ChannelMap channels;  ///< of an input or a forcing

  TargetShape target_shape(size_t shard = 0) const;
};

/// A split that is read through selections or in time windows. It presents each field as shards of plain rows, so
/// shuffling, patches, the fingerprint and resuming work on it as they do on datasets.
class SelectedData {
 public:
  /// All ranks call it. Without `with_targets` it takes every window whose inputs exist.
  SelectedData(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
               const ReadingOptions& options);

  /// The first input and target.
  ShardIndex index() const;
  const ChannelMap& input_channels() const { return input_.channels; }
  /// Any FieldRole::last_input comes last.
  std::vector<ComposedField> extra_fields() const;
  /// `fills` are those of the input's kept channels.
  Feedback feedback(const config::DataSettings& settings, const std::vector<double>& fills) const;

  const Sources& sources() const { return *sources_; }
  bool has_time() const { return is_timed(sources_->list.fields.front()); }
  Column& column() { return sources_->column.value(); }
  const std::string& unsaved_index() const { return unsaved_index_; }
  /// For the log, as in "as THW, HW, in windows of 3 steps from 2 series".
  std::string describe() const;

 private:
  void check_feedback() const;
  ComposedField compose(ExtraField field, FieldLayout layout, const FieldSpec& grid_of) const;
  ComposedField compose_input(const FieldSpec& spec, int64_t step, std::vector<InputChannel>* channels) const;
  ComposedField compose_target(const FieldSpec& spec, int64_t step) const;
  ComposedField compose_weight(const FieldSpec& spec, int64_t step) const;
  ComposedField compose_forcing(int64_t step) const;
  ComposedField compose_last_input() const;
  bool is_timed(const FieldSpec& spec) const;

  config::DataSettings settings_;
  bool with_targets_;
  std::shared_ptr<Sources> sources_;
  std::vector<RunBlocks> blocks_;
  config::DataAxes axes_;
  bool opened_any_ = false;
  std::string unsaved_index_;
  Channels kept_;
  std::vector<int64_t> forcing_;
  std::vector<InputChannel> input_channels_;
  ComposedField input_;
};

// A sample is known by its file, its dataset and its indices there. These throw ExitCode::bad_config. All ranks call
// them.
void refuse_samples_in_both(const Sources& train, const Sources& validation, RankGroup& ranks);
void refuse_repeated_samples(const Sources& train, RankGroup& ranks);

}  // namespace hpctrain::data
