#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <string>

#include "core/shape.hpp"
#include "io/files/atomic_file.hpp"
#include "io/files/raw_file.hpp"
#include "io/predictions/prediction_layout.hpp"

// The dataset is contiguous, so once HDF5 has laid the file out, any process can write rows into it without HDF5.
// Faults are ExitCode::cannot_write, or ExitCode::usage where a file that is not of predictions would be replaced.

namespace hpctrain::predictions {

/// Where the rows go.
struct PredictionPlace {
  std::string name;       ///< that the file will have, for messages
  std::string temporary;  ///< absolute
  uint64_t offset = 0;    ///< of the first row
  uint64_t row_bytes = 0;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.name, self.temporary, self.offset, self.row_bytes);
  }
};

/// An HDF5 file with the dataset `predictions` and the group `source`, which appears whole or not at all.
class PredictionFile {
 public:
  /// Throws unless such a file can be made. It leaves nothing behind.
  static void check_writable(const std::filesystem::path& path);

  /// It removes what killed jobs have left of a file of that name.
  explicit PredictionFile(const std::filesystem::path& path);

  /// Writes all but the predictions' values. That may take long, so it calls `heartbeat` now and then.
  PredictionPlace lay_out(const PredictionSources& sources, const Shape& output,
                          const std::function<void()>& heartbeat);
  /// It must be called after every PredictionWriter has been closed.
  void commit();

 private:
  std::filesystem::path path_;
  files::AtomicFile file_;
};

/// Whether this process may write rows too. On another host than the file's creator that needs a parallel file system,
/// as others may lose one host's bytes when two write to the same page.
bool can_share_writing(const PredictionPlace& place, bool on_makers_host);

/// One process's access to the rows.
class PredictionWriter {
 public:
  explicit PredictionWriter(PredictionPlace place);

  /// Writes whole rows, from row `first`. Any thread may call it.
  void write(int64_t first, std::span<const float> rows);
  /// Flushes the rows to storage.
  void close();

 private:
  PredictionPlace place_;
  files::RawFile file_;
  std::atomic<uint64_t> unsynced_bytes_ = 0;
};

}  // namespace hpctrain::predictions
