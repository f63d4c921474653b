#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace hpctrain::data {

class Dataset;
struct SourceFile;

/// Returns the files that hold a shard's inputs and targets, with their stamps from when they were indexed.
std::vector<SourceFile> files_of_shard(const Dataset& dataset, size_t shard);

/// A file that is not as it was indexed, if only in its inode's change time.
struct TouchedFile {
  std::string path;       ///< empty if none was found
  int64_t changed = 0;    ///< the inode's change time, in nanoseconds
  bool readable = false;  ///< whether it is still there, and at least as long as it was

  bool found() const { return !path.empty(); }

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.path, self.changed, self.readable);
  }
};

/// Looks at the files that hold a shard's values. Gives one that is no longer readable, or else the last one touched.
TouchedFile find_touched_file(const Dataset& dataset, size_t shard);

/// Gives the latest inode change time that the index has for the files of a shard.
int64_t last_change_when_indexed(const Dataset& dataset, size_t shard);

}  // namespace hpctrain::data
