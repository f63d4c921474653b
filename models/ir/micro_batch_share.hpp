#pragma once

#include <cstdint>

namespace hpctrain::models {

/// A rank's place in a step whose batch has fewer micro-batches than there are ranks. Each micro-batch is then cut into
/// parts, which are numbered through the batch, and a rank runs at most one part.
struct MicroBatchShare {
  int64_t micro_batches = 0, parts = 0;  ///< of the whole batch, and so the same on all ranks
  // The rest is only for a rank that has a part.
  int64_t micro_batch = 0, part = 0;
  int64_t first_part = 0, end_part = 0;  ///< of its micro-batch
  int64_t samples = 0;                   ///< likewise
};

}  // namespace hpctrain::models
