#pragma once

#include <chrono>
#include <mutex>
#include <span>
#include <vector>

#include "core/services.hpp"
#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

/// Notices that a file has been edited since it was indexed, by its size and modification time.
/// Its calls throw ExitCode::bad_data, naming the file.
class FileWatch {
 public:
  /// Watches the shards' files, and all others that hold their values.
  FileWatch(std::span<const Shard> inputs, std::span<const Shard> targets, const RankGroup& ranks);

  /// Checks the next files in turn, for a small fraction of the elapsed time. That covers all of them each time, unless
  /// they are many or their server is slow. Any thread may call it.
  void poll();
  /// The ranks share the work.
  void check_all(RankGroup& ranks) const;

 private:
  using Clock = std::chrono::steady_clock;

  std::vector<SourceFile> files_;
  double time_fraction_;
  std::mutex mutex_;
  size_t next_;
  Clock::time_point polled_at_ = Clock::now();
  std::chrono::duration<double> credit_;
};

/// Builds the error for a file that has changed since the job started.
Error edited_file(const std::string& path);

}  // namespace hpctrain::data
