#pragma once

#include "models/compiled_plan.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain::startup {

/// Whether a plan's fused attention, if it has any, runs and is right on every rank's device. If not, this says why,
/// and the caller must plan again with Task::composes_attention. All ranks call it, and get the same answer.
bool passes_attention_trial(const models::CompiledPlan& compiled, bool deterministic, models::Device& device,
                            cluster::MpiGroup& ranks);

}  // namespace hpctrain::startup
