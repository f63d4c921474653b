#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "io/files/tensor_values.hpp"

namespace hpctrain::checkpoint {

/// How far a run has got. The position in the data and every random draw follow from `step`.
struct RunPosition {
  int64_t step = 0;            ///< finished updates
  int64_t validated_step = 0;  ///< the last step whose validation has finished
  int64_t best_step = 0;       ///< that of the best validation so far, or 0
  double best_score = 0;
  int64_t validations_since_best = 0;

  bool operator==(const RunPosition&) const = default;
};

/// The state of fp16's dynamic loss scaling.
struct LossScaling {
  int64_t scale = 0, clean_steps = 0, updates = 0;
};

/// All that a resume needs, whatever the ranks and the back end.
struct Checkpoint {
  RunPosition position;
  std::string settings;  ///< as `to_ini` writes them
  std::string train_fingerprint;
  std::string validation_fingerprint;  ///< empty without validation data
  std::vector<NamedTensor> model;
  /// The optimizer's state for each trained tensor, under that tensor's name; empty where it keeps none.
  std::vector<NamedTensor> first_moments, second_moments;
  /// As `encode_segments` writes them; empty in the checkpoints of version 0.1.0.
  std::string train_hashes, validation_hashes;
  /// Set only if a data file was touched during the job: the last step that is known to be from before that.
  std::optional<int64_t> clean_step;
  /// With `clean_step`: the touched files' inode change times in nanoseconds, with spaces between them.
  std::string touch_times;
  std::vector<NamedTensor> average;  ///< of each trained tensor, under optimizer.ema
  std::optional<LossScaling> loss_scaling;
};

/// Called now and then by long work on storage, to show that it is not stuck.
using Heartbeat = std::function<void()>;

/// The checkpoints of one run. Any thread may make its calls, one at a time.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(std::filesystem::path dir) : dir_(std::move(dir)) {}

  /// Gives nothing if there are no checkpoints. It skips damaged ones with a warning, and throws ExitCode::bad_data if
  /// none is whole or one is of a later format. It changes no file.
  std::optional<Checkpoint> read_newest(const Heartbeat& heartbeat) const;

  /// Writes `step-00000123.h5` atomically. Only then does it remove all but the newest `keep`, sparing the newest that
  /// is no later than `clean_step`. It gives the step of the oldest of those `keep`. Throws ExitCode::cannot_write.
  /// The first call also removes what killed saves have left, and renames the damaged files that a resume skipped.
  /// Later calls do not list the folder again, so this object must be its only writer.
  int64_t write(const Checkpoint& checkpoint, int64_t keep, const Heartbeat& heartbeat,
                const files::TensorValues& values_of = files::own_values) const;

  /// Renames the checkpoints after `clean_step` to `*.h5.suspect`, so that no run resumes from them. It gives the step
  /// of the newest that is left, or 0. Throws ExitCode::cannot_write.
  int64_t set_aside_after(int64_t clean_step) const;

 private:
  void list_whole_files(int64_t newest, const Heartbeat& heartbeat) const;

  std::filesystem::path dir_;
  mutable int64_t whole_step_ = -1;  ///< last read or written, so that pruning need not read it again
  mutable std::multimap<int64_t, std::filesystem::path> kept_;  ///< by step
  mutable bool kept_is_complete_ = false;                       ///< whether `kept_` has every checkpoint in the folder
};

}  // namespace hpctrain::checkpoint
