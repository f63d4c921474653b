#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "core/shape.hpp"
#include "io/files/atomic_file.hpp"
#include "io/files/raw_file.hpp"

// The dataset is contiguous, so once HDF5 has laid the file out, any process can write rows into it without HDF5.
// All faults are ExitCode::cannot_write.

namespace hpctrain {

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

/// An HDF5 file with the dataset `predictions`, which appears whole or not at all.
class PredictionFile {
 public:
  /// Throws unless such a file can be made. It leaves nothing behind.
  static void check_writable(const std::filesystem::path& path);

  /// It removes what killed jobs have left of a file of that name.
  explicit PredictionFile(const std::filesystem::path& path);

  /// Makes the dataset, with no values yet.
  PredictionPlace lay_out(int64_t samples, const Shape& output);
  /// For when every PredictionWriter has been closed.
  void commit() { file_.commit(); }

 private:
  std::filesystem::path path_;
  AtomicFile file_;
};

/// Whether this process may write rows too. On another host than the file's maker that takes a parallel file system,
/// as others may lose one host's bytes when two write to the same page.
bool can_share_writing(const PredictionPlace& place, bool on_makers_host);

/// One process's access to the rows.
class PredictionWriter {
 public:
  explicit PredictionWriter(PredictionPlace place);

  /// Whole rows, from row `first`. Any thread may call it.
  void write(int64_t first, std::span<const float> rows);
  /// Puts them on storage.
  void close();

 private:
  PredictionPlace place_;
  RawFile file_;
  std::atomic<uint64_t> unsynced_bytes_ = 0;
};

}  // namespace hpctrain
