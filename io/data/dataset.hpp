#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "core/batch.hpp"
#include "core/feedback.hpp"
#include "core/samples.hpp"
#include "core/services.hpp"
#include "io/config/settings.hpp"
#include "io/data/index/file_patterns.hpp"
#include "io/data/sampling/row_selection.hpp"
#include "io/data/target_rules.hpp"

namespace hpctrain::data {

class PatchSampler;
class Volumes;
struct ReadingPlan;
struct Rows;
struct Shard;
struct Sources;

enum class Split { train, validation };

struct ReadingOptions {
  int64_t batch = 1;  ///< the global batch, which affects the order of Shuffle::blocks
  int threads = 1;    ///< that a Loader may use
  /// Where `save_index` writes, and an earlier start of the run may have written.
  std::filesystem::path index_file;
  std::filesystem::path foreground_file;  ///< likewise
  const FoundFiles* found = nullptr;      ///< globs that rank 0 has expanded already; only the constructor reads it
  std::string source;                     ///< what messages call the list of files, if not by its key
  /// A mapping speeds up small samples in random order, but its pages count as the job's memory.
  bool may_map = true;
};

/// The shards of one split as one numbered sequence of samples. Every rank holds the same index. Calls that take a
/// RankGroup are collective, and divide their work among the ranks.
class Dataset {
 public:
  /// Finds and indexes the shards. With TargetKind::none it takes every input in the split's files, and never
  /// memory-maps them. A file without `validation_input` falls back to `input`.
  Dataset(const config::DataSettings& settings, Split split, const TargetRules& rules, RankGroup& ranks,
          const ReadingOptions& options = {});
  Dataset(Dataset&&) noexcept;
  ~Dataset();

  /// Returns the validation split that `validation_fraction` keeps out of this training split. The two share their
  /// shards, so that holding, staging or matching one does so for both.
  Dataset held_out() const;

  /// The size is at least 1.
  int64_t size() const;
  /// Of whole samples, as `read` gives them.
  const InputFormat& input_format() const;
  const config::DataAxes& axes() const;
  /// Which rows of the shards are its samples.
  const RowSelection& selection() const;
  const std::vector<Shard>& input_shards() const;
  /// These are paired with the input shards. There are none without targets.
  std::span<const Shard> target_shards() const;
  TargetKind target_kind() const;
  /// Describes, for the log, the samples, files, type and axes that were found.
  std::string describe() const;
  /// A validation split is never shuffled.
  const ReadingPlan& plan() const;
  /// Whether the inputs are decoded already.
  bool is_cached() const;
  /// How many threads are worth using.
  int reading_threads() const;
  int most_threads() const;

  // An item is what a Loader delivers: a whole sample, a patch of a training sample, or else a tile without its target.
  const InputFormat& item_format() const;
  size_t item_target_bytes() const;
  /// What an item has besides. A validation split of a forecast always has the last input.
  const ExtraFields& extra_fields() const;
  /// Null where the samples are the rows of datasets, and not composed of selections.
  const Sources* sources() const;
  /// The samples or the patches of an epoch.
  int64_t epoch_size() const;
  /// Null without patches. With them, samples are read through it and not by `read`.
  const Volumes* volumes() const;
  /// Null unless it is a training split with patches.
  const PatchSampler* patches() const;
  double overlap() const;
  /// None but for a training split.
  const config::Distortions& distortions() const;
  const InputTransform& transform() const;
  Feedback feedback(const config::DataSettings& settings) const;
  // These come after `match_targets`.
  bool resamples_targets() const;
  /// Whether an item's targets may be missing, or be padding.
  bool lacks_targets() const;
  /// For each channel of a section's target or of the first.
  const std::vector<double>& target_deviations(const std::string& section) const;
  bool has_soft_labels(const std::string& section = "") const;

  /// Returns one line that changes with the number, shape, order and values of the samples, as far as a bounded read
  /// can tell. It does not depend on the ranks, nor on the storage unless that affects the order. Bad values are hashed
  /// too.
  std::string fingerprint(RankGroup& ranks) const;
  /// Returns the fingerprint of other rows of its shards, without their order.
  std::string fingerprint(const RowSelection& rows, RankGroup& ranks) const;
  /// Whether the fingerprint covers every value.
  bool is_fingerprinted_whole() const;

  /// Reads labels, or the targets of bce, until it is plain whether they are masks of only 0 and 255.
  LabelSurvey survey_labels(RankGroup& ranks) const;
  /// Sets DataSettings::classes where those were left to `auto`. It must come before the two calls below.
  void set_classes(const std::vector<int64_t>& labels);

  /// How many outputs a built-in model needs: the listed classes, the largest label that is not ignored + 1, or a
  /// target's channels. `per_position` says whether the model's output has the input's positions, or none.
  int64_t infer_outputs(RankGroup& ranks, bool per_position = false) const;
  /// Whether a target has a value at each of the input's positions.
  bool has_target_for_each_position() const;
  /// Checks that the targets fit a model with this output, and fixes how they are read. It comes before `read`,
  /// if there are targets. It also indexes the foreground, if patches need that.
  /// `heads` are the outputs for the sections that have a target.
  void match_targets(const Shape& output, RankGroup& ranks, const std::map<std::string, Shape>& heads = {});
  /// Of a whole sample's target and the extra fields that follow it.
  size_t target_bytes() const;

  // These fill in what `normalize = channels` leaves to measure, from this split's samples, and apply it. They come
  // before a Loader starts, and the second after `match_targets`.
  void measure_inputs(config::DataSettings& settings, RankGroup& ranks);
  void measure_targets(config::DataSettings& settings, RankGroup& ranks);
  /// Applies what another split has measured.
  void scale_as(const config::DataSettings& settings);
  /// Estimates the share of the targets that are missing. It comes after `match_targets`.
  double missing_share(RankGroup& ranks) const;

  // These three change only the speed, and come before a Loader starts.

  /// Caches data that is small, and costly to read again, in memory that the ranks of a node share.
  void cache_if_small(RankGroup& ranks);
  /// Copies the shards that are not held into a folder of each node, and reads them from there.
  void stage(const std::filesystem::path& folder, RankGroup& ranks);
  /// Writes the index files if that would spare a restart much work. Only one rank calls it. Throws
  /// ExitCode::cannot_write.
  void save_index() const;

  /// Copies the samples to `inputs` and `targets`, one after another. Any thread may call it.
  /// Throws ExitCode::bad_data with the file, the dataset and the row.
  void read(std::span<const int64_t> samples, std::byte* inputs, std::byte* targets) const;

  // These two throw ExitCode::bad_data if a file has been edited since it was indexed.
  /// Checks as many files as it can in no noticeable time. Any thread may call it after it has read a batch.
  void poll_files() const;
  /// Checks all files.
  void check_files(RankGroup& ranks) const;

 private:
  struct State;
  explicit Dataset(std::unique_ptr<State> state);
  int64_t hashed_targets() const;
  void read_targets(const Rows& rows, std::byte* records) const;
  void index_foreground(int64_t classes, RankGroup& ranks);

  std::unique_ptr<State> state_;
};

}  // namespace hpctrain::data
