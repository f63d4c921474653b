#pragma once

#include "core/services.hpp"
#include "models/backends/device.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain::collectives {

/// All-reduces known values, in a small and a large buffer, and checks the results. NCCL connects and allocates only on
/// first use, so its start proves little, and free memory is measured after this. Returns the bytes reduced a second.
double warm_up(Collective& collective, models::Device& device, RankGroup& ranks, Waiter& waiter);

}  // namespace hpctrain::collectives
