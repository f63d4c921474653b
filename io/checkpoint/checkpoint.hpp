#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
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
};

/// Called now and then by long work on storage, to show that it is not stuck.
using Heartbeat = std::function<void()>;

/// The checkpoints of one run. Any thread may make its calls, one at a time.
class CheckpointFolder {
 public:
  explicit CheckpointFolder(std::filesystem::path dir) : dir_(std::move(dir)) {}

  /// Nothing if there are no checkpoints. Damaged ones are passed over with a warning; if none is whole it throws
  /// ExitCode::bad_data, as it does for one of a later format. It changes nothing.
  std::optional<Checkpoint> read_newest(const Heartbeat& heartbeat) const;

  /// Writes `step-00000123.h5` whole or not at all, and only then removes all but the newest `keep`. It also removes
  /// what killed saves have left, and renames damaged files that a fall-back passed over. It gives the step
  /// of the oldest that is kept. Throws ExitCode::cannot_write.
  int64_t write(const Checkpoint& checkpoint, int64_t keep, const Heartbeat& heartbeat,
                const files::TensorValues& values_of = files::own_values) const;

 private:
  std::filesystem::path dir_;
  mutable int64_t whole_step_ = -1;  ///< last read or written, so that pruning need not read it again
};

}  // namespace hpctrain::checkpoint
