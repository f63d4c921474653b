#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <thread>

#include "runtime/cluster/clock.hpp"

namespace hpctrain::cluster {

/// A deadline for MPI_Init, which waits for ever for a rank that never arrives. There is no MPI yet to call the roll,
/// so ranks that are kept waiting sign in with a file each, and the lowest of them names those who have not.
class ArrivalWatch {
 public:
  struct Options {
    Seconds timeout;
    std::filesystem::path shared_folder;
  };

  /// Watches until it is destroyed. It asks for the terms, on its own thread, only if the wait is not short.
  explicit ArrivalWatch(std::function<Options()> find_options);

 private:
  std::jthread thread_;
};

}  // namespace hpctrain::cluster
