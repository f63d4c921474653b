#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "models/plan/state_layout.hpp"
#include "models/plan/steps.hpp"
#include "models/plan/task.hpp"
#include "models/plan/tensor_layout.hpp"

namespace hpctrain::models {

/// Where a Buffer lies: in the state, or in the arena that the passes of all programs use in turn.
struct Location {
  bool in_arena = false;
  size_t offset = 0;
};

/// What a step is part of, for a profile.
struct Origin {
  enum class Phase { forward, backward, update };

  Phase phase = Phase::update;
  int layer = -1;  ///< in the graph, the first of those that are fused; none for the loss and the update
};

struct Program {
  std::vector<Step> steps;
  std::vector<Origin> origins;    ///< one for each step
  std::vector<Location> buffers;  ///< by Buffer::id
  size_t arena_bytes = 0;
  Buffer output;  ///< of inference: the last layer's, which stays until the next pass
};

/// Floats of StateLayout::reduce_buffer to which a training pass adds nothing after step `ready_after`.
struct Bucket {
  size_t ready_after = 0;
  int64_t offset = 0;
  int64_t count = 0;
};

/// A task as flat lists of steps, for passes of up to `capacity` samples. It tells the memory before any is taken.
struct Plan {
  Plan(const Task& task, int64_t micro_batch, int64_t capacity);

  size_t arena_bytes() const;

  TensorLayout tensors;
  StateLayout state;
  Program training;   ///< forward, loss and backward; empty unless for Use::training, like `update` and `buckets`
  Program inference;  ///< forward and, unless for Use::prediction, loss
  Program update;
  /// They cover the sums in the order in which they get ready, and do not depend on the sizes of batches.
  std::vector<Bucket> buckets;
};

}  // namespace hpctrain::models
