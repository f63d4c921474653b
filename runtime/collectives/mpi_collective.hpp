#pragma once

#include <memory>

#include "runtime/cluster/mpi_group.hpp"
#include "runtime/collectives/collective.hpp"

namespace hpctrain {

/// Sums host memory through MPI, for the CPU back end. `join` waits. All ranks call it.
std::unique_ptr<Collective> make_mpi_collective(MpiGroup& ranks);

/// For one rank on either back end, where every sum is already complete.
std::unique_ptr<Collective> make_lone_collective();

}  // namespace hpctrain
