#pragma once

#include <memory>

#include "runtime/cluster/mpi_group.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain::collectives {

/// The CPU back end all-reduces through shared memory within a host, and by MPI messages between hosts. The same ranks
/// on the same hosts give the same bits. `join` blocks. All ranks call it.
std::unique_ptr<Collective> make_mpi_collective(cluster::MpiGroup& ranks);

/// With one rank, on either back end, an all-reduce has nothing to do.
std::unique_ptr<Collective> make_single_rank_collective();

}  // namespace hpctrain::collectives
