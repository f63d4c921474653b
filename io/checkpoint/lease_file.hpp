#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "io/checkpoint/checkpoint.hpp"
#include "io/checkpoint/lease_owner.hpp"

namespace hpctrain::checkpoint {

/// This process's `.lease-N` in a folder. A successor makes `.lease-N+1` with O_EXCL instead of replacing the file, so
/// that of several only one can win. Throws std::system_error where storage fails.
class LeaseFile {
 public:
  explicit LeaseFile(std::filesystem::path folder) : folder_(std::move(folder)), self_(LeaseOwner::this_process()) {}
  LeaseFile(const LeaseFile&) = delete;
  LeaseFile& operator=(const LeaseFile&) = delete;
  ~LeaseFile();

  /// Makes the folder, and waits until it is free. Throws ExitCode::cannot_write if it has a live owner.
  void acquire(const Heartbeat& heartbeat);
  /// Rewrites the file to show that its owner is alive. Gives false if another job has taken the folder.
  bool refresh();

 private:
  struct Rival;

  std::vector<Rival> read_rivals() const;
  bool claim(const std::vector<Rival>& ended);
  void make_folders();

  std::filesystem::path folder_;
  LeaseOwner self_;
  int64_t number_ = 0;  ///< 0 while there is no file
  uint64_t beat_ = 0;
  std::vector<std::filesystem::path> made_;
};

}  // namespace hpctrain::checkpoint
