#pragma once

#include <memory>

#include "io/config/settings.hpp"
#include "models/device.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain {

/// What a rank computes on, and sums through.
struct Hardware {
  std::unique_ptr<Device> device;
  std::unique_ptr<Collective> collective;
};

/// Chooses the back end and this rank's device, and connects the ranks. Throws ExitCode::unavailable.
Hardware start_hardware(const RuntimeSettings& settings, MpiGroup& ranks);

}  // namespace hpctrain
