#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/error.hpp"
#include "core/message.hpp"
#include "io/checkpoint/checkpoint.hpp"
#include "io/data/integrity/segments.hpp"
#include "io/data/integrity/touched_file.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/startup/data.hpp"

namespace hpctrain::train {

/// Samples were edited while a job was training on them.
class EditedData : public Error {
 public:
  EditedData(const Error& fault, int64_t clean_step) : Error(fault), clean_step_(clean_step) {}

  /// No step up to this one can have used the edit.
  int64_t clean_step() const { return clean_step_; }

 private:
  int64_t clean_step_;
};

/// Checks that a run's data stays what it began with. Fingerprints are taken at start-up, but they only sample large
/// data, so the ranks also share the hashing of all of it, each on a thread of low priority.
/// All ranks make the calls together, except where it says otherwise.
class DataGuard {
 public:
  DataGuard(const startup::Data& data, cluster::MpiGroup& ranks);

  /// Compares the data with what rank 0's `checkpoint` records, and takes over its hashes. Throws
  /// ExitCode::bad_config if the training data differs, and otherwise gives whether the validation data is the same.
  /// The error is an EditedData if the edit was made during the job that saved the checkpoint.
  bool resume(const checkpoint::Checkpoint& checkpoint, const std::string& source);

  /// Tells whether the data agrees with the hashes in another run's checkpoint, whatever that run's order of samples.
  bool matches_hashes(const checkpoint::Checkpoint& checkpoint);
  bool is_fingerprinted_whole() const;

  void start_hashing(ThreadStarter& threads);
  /// Hashes at full speed until this rank's share is done, `limit` has passed, or `must_stop`.
  void hurry(ThreadStarter& threads, cluster::Seconds limit, const std::function<bool()>& must_stop);
  /// Gives all ranks the hashes that have been finished, and tells whether there were any since the last call.
  bool gather();
  /// Gathers the hashes and looks for touched files, for `describe`. Call it once `step` has finished.
  void prepare_checkpoint(int64_t step);

  /// Throws ExitCode::bad_data if a file's size or modification time is not what it was.
  void check_files();
  /// Tells whether any file has changed in any way, even only by chmod or by an edit whose time was put back.
  bool any_file_touched();
  /// Reads those files again, and throws EditedData with ExitCode::bad_data if their hashes differ. All ranks call
  /// `between_rounds`.
  void check_touched_files(const std::function<void()>& between_rounds);

  /// Sets all that a checkpoint records of the data. Any thread of one rank may call it, but not during the calls
  /// above.
  void describe(checkpoint::Checkpoint& checkpoint) const;
  /// Identifies the training and validation samples, whatever their order. It involves no other rank.
  std::string fingerprint() const;
  const std::string& train_fingerprint() const { return splits_.front().fingerprint; }

 private:
  struct GuardedSplit {
    const data::Dataset* dataset;
    std::string fingerprint;
    std::vector<data::HashSegment> segments;
    std::vector<data::TouchedFile> touched;  ///< one for each shard, as `any_file_touched` last found them
  };
  struct SegmentTask {
    size_t split = 0;
    size_t segment = 0;
    data::ShardRange range;
  };

  struct Difference {
    std::string description;
    std::vector<size_t> shards;  ///< empty unless the hashes show where it is
  };

  std::optional<Difference> compare(GuardedSplit& split, const std::string& fingerprint, const std::string& hashes);
  data::SegmentComparison compare_hashes(GuardedSplit& split, const std::string& hashes);
  void hash_share(const std::stop_token& stop, bool gives_way);

  cluster::MpiGroup& ranks_;
  std::vector<GuardedSplit> splits_;  ///< training, and validation if there is any
  bool all_hashed_ = false;
  std::vector<SegmentTask> share_;
  std::atomic<size_t> next_task_ = 0;
  std::mutex mutex_;
  MessageWriter finished_;  ///< for `gather`, behind the mutex
  size_t finished_count_ = 0;
  int64_t clean_step_ = 0;  ///< the latest checkpoint that was saved before any file was touched
  bool touched_before_checkpoint_ = false;
  std::jthread thread_;  ///< last, as its work uses the rest
};

}  // namespace hpctrain::train
