#pragma once

#include "core/services.hpp"
#include "models/backends/device.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain::collectives {

/// Sums known values, small and large, and checks the results. NCCL connects, and takes its buffers, only on first use,
/// so a good start proves little and free memory is measured after this. Returns the bytes summed a second.
double warm_up(Collective& collective, models::Device& device, RankGroup& ranks, Waiter& waiter);

}  // namespace hpctrain::collectives
