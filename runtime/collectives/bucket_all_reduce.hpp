#pragma once

#include "models/plan/plan.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain::models {
class Device;
}

namespace hpctrain::collectives {

/// Starts the all-reduce of a gradient bucket, which begins at `values`. If the plan compresses gradients to bf16, they
/// go through `rounded`, and the batch-norm statistics behind them get an fp32 all-reduce of their own.
void start_bucket_all_reduce(Collective& collective, const models::Plan& plan, const models::Bucket& bucket,
                             float* values, std::byte* rounded);

/// All-reduces zeros in the size of every bucket. NCCL picks its algorithm by the size, and allocates buffers for each
/// on first use, so this comes before free memory is measured. All ranks call it.
void warm_up_buckets(const models::Plan& plan, Collective& collective, models::Device& device,
                     cluster::MpiGroup& ranks);

}  // namespace hpctrain::collectives
