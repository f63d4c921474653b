#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/message.hpp"
#include "io/checkpoint/checkpoint.hpp"
#include "io/data/integrity/segments.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/startup/data.hpp"

namespace hpctrain::train {

/// Holds a run to the data that it began with. The fingerprints are taken at once, but only sample large data. So the
/// ranks also share the hashing of all of it, each on a thread that gives way to training.
/// All ranks make the calls together, except where it says otherwise.
class DataGuard {
 public:
  DataGuard(const startup::Data& data, cluster::MpiGroup& ranks);

  /// Compares the data with what rank 0's `checkpoint` records, and takes over its hashes. Throws
  /// ExitCode::bad_config if the training data differs, and otherwise gives whether the validation data is the same.
  bool resume(const checkpoint::Checkpoint& checkpoint, const std::string& source);

  /// Likewise for another run on the same samples in any order, going by its hashes alone. Gives whether all agree.
  bool matches_hashes(const checkpoint::Checkpoint& checkpoint);
  bool is_fingerprinted_whole() const;

  void start_hashing(ThreadStarter& threads);
  /// Hashes at full speed until this rank's share is done, `limit` has passed, or `must_stop`.
  void hurry(ThreadStarter& threads, cluster::Seconds limit, const std::function<bool()>& must_stop);
  /// Gives all ranks the hashes that have been finished, and tells whether there were any since the last call.
  bool gather();

  /// Throws ExitCode::bad_data if a file's size or modification time is not what it was.
  void check_files();
  /// Whether a file's inode has changed all the same, as by chmod, or by an edit whose time was put back.
  bool any_file_touched();
  /// Reads such files again, and throws ExitCode::bad_data if their hashes differ. All ranks call `between_rounds`.
  void check_touched_files(const std::function<void()>& between_rounds);

  /// Sets its fingerprints and hashes. For any thread of one rank, but not during `gather`.
  void describe(checkpoint::Checkpoint& checkpoint) const;
  /// Of the training and validation samples, whatever their order of training. It involves no other rank.
  std::string fingerprint() const;
  const std::string& train_fingerprint() const { return splits_.front().fingerprint; }

 private:
  struct GuardedSplit {
    const data::Dataset* dataset;
    std::string fingerprint;
    std::vector<data::HashSegment> segments;
  };
  struct SegmentTask {
    size_t split = 0;
    size_t segment = 0;
    data::ShardRange range;
  };

  /// Gives what differs, or nothing.
  std::optional<std::string> compare(GuardedSplit& split, const std::string& fingerprint, const std::string& hashes);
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
  std::vector<std::vector<char>> touched_;  ///< for each shard of each split
  std::jthread thread_;                     ///< last, as its work uses the rest
};

}  // namespace hpctrain::train
