#pragma once

#include <memory>

#include "io/config/settings.hpp"
#include "io/data/file_patterns.hpp"
#include "models/device.hpp"
#include "runtime/cluster/placement/seating.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain {

/// Where a rank sits, what it computes on, and what it sums through.
struct Hardware {
  /// Places the ranks, runs the preflight, starts each rank's device and connects them. What `findings` already holds
  /// is reported with the preflight's. All ranks call it.
  Hardware(const Settings& settings, MpiGroup& ranks, Findings& findings);

  Seating seating;
  FoundFiles files;  ///< by rank 0's preflight
  std::unique_ptr<Device> device;
  std::unique_ptr<Collective> collective;
};

}  // namespace hpctrain
