#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "io/files/atomic_file.hpp"
#include "io/files/raw_file.hpp"
#include "io/predictions/prediction_writes.hpp"
#include "io/predictions/progress.hpp"

// The datasets are contiguous, so once HDF5 has laid the file out, any process can write values into it without HDF5.
// Faults are ExitCode::cannot_write, or ExitCode::usage where a file that is not of predictions would be replaced.

namespace hpctrain::predictions {

/// Where the values go.
struct PredictionPlace {
  std::string name;       ///< that the file will have, for messages
  std::string temporary;  ///< absolute
  Progress progress;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.name, self.temporary, self.progress);
  }
};

/// An HDF5 file with `predictions` and the group `source`, which appears whole or not at all.
class PredictionFile {
 public:
  /// Throws unless such a file can be made. It leaves nothing behind.
  static void check_writable(const std::filesystem::path& path);

  explicit PredictionFile(const std::filesystem::path& path);

  /// Takes over what a stopped run of the same `job` has left of a file of that name.
  /// Otherwise it writes all but the values. That may take long, so it calls `heartbeat` now and then.
  PredictionPlace open(const PredictionLayout& layout, uint64_t job, int64_t units,
                       const std::function<void()>& heartbeat);
  /// The other units must be on storage. From then on the unfinished file is left for a later job.
  void save_progress(const IndexRanges& left, int64_t not_finite);
  /// It must be called after every PredictionWriter has been closed. It removes what other jobs have left.
  void commit();

 private:
  bool resume(uint64_t job);

  std::filesystem::path path_;
  files::AtomicFile file_;
  Progress progress_;
};

/// Whether this process may write values too. On another host than the file's creator that needs a parallel file
/// system, as others may lose one host's bytes when two write to the same page.
bool can_share_writing(const PredictionPlace& place, bool on_makers_host);

/// One process's access to the values.
class PredictionWriter {
 public:
  explicit PredictionWriter(const PredictionPlace& place);

  void write(const Writes& writes, const std::function<void()>& heartbeat);
  // Both flush the values to storage.
  void sync();
  void close();

 private:
  std::string name_;
  files::RawFile file_;
  uint64_t unsynced_bytes_ = 0;
};

}  // namespace hpctrain::predictions
