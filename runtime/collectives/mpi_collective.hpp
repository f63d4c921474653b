#pragma once

#include <memory>

#include "runtime/cluster/mpi_group.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain::collectives {

/// For the CPU back end: sums through shared memory within a host, and by MPI's messages between hosts. The same ranks
/// on the same hosts give the same bits. `join` waits. All ranks call it.
std::unique_ptr<Collective> make_mpi_collective(cluster::MpiGroup& ranks);

/// For one rank on either back end, where every sum is already complete.
std::unique_ptr<Collective> make_single_rank_collective();

}  // namespace hpctrain::collectives
