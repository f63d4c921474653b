#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <thread>

#include "runtime/cluster/clock.hpp"

namespace hpctrain::cluster {

/// Puts a deadline on MPI_Init, which waits for ever for a rank that never starts. MPI cannot be used yet, so each rank
/// that is kept waiting creates a marker file, and the lowest of them names the ranks that have none.
class ArrivalWatch {
 public:
  struct Options {
    Seconds timeout;
    std::filesystem::path shared_folder;
  };

  /// Watches until it is destroyed. It calls `find_options`, on its own thread, only if the wait gets long.
  explicit ArrivalWatch(std::function<Options()> find_options);

 private:
  std::jthread thread_;
};

}  // namespace hpctrain::cluster
