#pragma once

#include <filesystem>
#include <memory>

#include "core/services.hpp"
#include "io/checkpoint/checkpoint.hpp"

namespace hpctrain::checkpoint {

/// One job's sole right to write an output folder, for as long as this lives. It rests on a file that a thread keeps
/// refreshing, since cluster file systems often lack flock or keep it to one host.
class Lease {
 public:
  /// Makes the folder if need be. Throws ExitCode::cannot_write if a live job holds it. It takes over at once from a
  /// dead process of this host or an earlier attempt of this batch job, and from others when their lease goes stale.
  Lease(const std::filesystem::path& folder, ThreadStarter& threads, const Heartbeat& heartbeat);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  /// Removes the file, and the folders that it made if they are empty.
  ~Lease();

  /// Throws ExitCode::cannot_write if another job has taken over, as it may while this one is suspended.
  /// Any thread may call it, and it touches storage only if the last refresh is overdue.
  void check() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace hpctrain::checkpoint
