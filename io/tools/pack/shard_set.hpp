#pragma once

#include <cstdint>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "core/error.hpp"

namespace hpctrain::tools {

/// ExitCode::cannot_write, with advice.
Error write_fault(const std::filesystem::path& path, const std::string& reason);

/// The shards PREFIX-000.h5 and so on, which are written in a hidden folder and then take the place of any earlier
/// ones. While they do, PREFIX-000.h5 is a note that is not HDF5, so wherever the process dies, no reader finds a
/// mixed or partial set that it would accept.
class ShardSet {
 public:
  /// Refuses to replace earlier shards without `overwrite`, or ever if `sources` are or lead to any of them, or if pack
  /// did not make one. Removes what a killed packing of this prefix left behind.
  ShardSet(std::filesystem::path prefix, int64_t count, bool overwrite, const std::vector<std::string>& sources);
  ShardSet(const ShardSet&) = delete;
  ShardSet& operator=(const ShardSet&) = delete;
  ~ShardSet();

  std::filesystem::path final_path(int64_t number) const;
  /// Where to write the shard.
  std::filesystem::path staged_path(int64_t number) const { return scratch_path(std::to_string(number)); }
  std::filesystem::path scratch_path(const std::string& name) const { return staging_ / name; }

  void publish();

 private:
  std::filesystem::path folder() const;
  /// Finds the earlier shards, and gives the hidden folders of earlier packings.
  std::vector<std::filesystem::path> scan_folder();
  void protect(const std::vector<std::string>& sources) const;
  void protect_other_files() const;

  std::filesystem::path prefix_;
  int64_t count_;
  std::set<std::filesystem::path> earlier_;
  std::filesystem::path staging_;
};

}  // namespace hpctrain::tools
