#pragma once

#include "core/batch.hpp"
#include "models/plan/loss_terms.hpp"

namespace hpctrain::models {

/// Returns what a batch in host memory will add to a term's divisor, once training has augmented it.
double divisor_in(const HostBatch& batch, const Task& task, const Term& term);

}  // namespace hpctrain::models
