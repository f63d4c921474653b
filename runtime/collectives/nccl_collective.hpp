#pragma once

#include <memory>

#include "core/services.hpp"
#include "models/backends/cuda/device/cuda_device.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain::collectives {

/// Starts NCCL from an id that rank 0 broadcasts, and all-reduces on a stream of its own. All ranks call it.
std::unique_ptr<Collective> make_nccl_collective(models::cuda::CudaDevice& device, RankGroup& ranks, Waiter& waiter);

}  // namespace hpctrain::collectives
