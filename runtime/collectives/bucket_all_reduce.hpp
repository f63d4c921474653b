#pragma once

#include "models/plan/plan.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain::models {
class Device;
}

namespace hpctrain::collectives {

/// Starts summing a bucket over the ranks. `values` is where the bucket starts. If the plan has rounded gradients,
/// they travel through `rounded`, and the running statistics behind them travel apart.
void start_bucket_all_reduce(Collective& collective, const models::Plan& plan, const models::Bucket& bucket,
                             float* values, std::byte* rounded);

/// Sums zeros in the shape of every bucket. NCCL picks its way by the size, and takes memory for each way on first use,
/// so this comes before free memory is measured. All ranks call it.
void warm_up_buckets(const models::Plan& plan, Collective& collective, models::Device& device,
                     cluster::MpiGroup& ranks);

}  // namespace hpctrain::collectives
