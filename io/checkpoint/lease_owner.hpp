#pragma once

#include <cstdint>
#include <string>

namespace hpctrain::checkpoint {

/// Who holds a lease. What is not known is empty or 0.
struct LeaseOwner {
  std::string token;  ///< random, and of this one lease
  std::string host;
  std::string pid_scope;  ///< equal where process ids and start times mean the same: one boot, and one namespace
  int64_t pid = 0;
  std::string started;  ///< tells the process from a later one with its id
  std::string cluster;
  std::string job;  ///< as in "Slurm job 12"; each task of an array has its own
  int64_t attempt = 0;

  static LeaseOwner this_process();
  /// Gives an empty owner if `text` is incomplete.
  static LeaseOwner parse(const std::string& text);
  /// Gives the lease file's text. Its length does not depend on `beat`, so it can be rewritten in place, even on a full
  /// disk.
  std::string print(uint64_t beat) const;
  /// For messages.
  std::string describe() const;
};

enum class Liveness { alive, gone, unknown };

/// What `observer`, which is this process, can tell without waiting. An earlier attempt of its job counts as gone.
Liveness liveness_of(const LeaseOwner& owner, const LeaseOwner& observer);

}  // namespace hpctrain::checkpoint
