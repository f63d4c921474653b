#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "core/options.hpp"
#include "core/samples.hpp"
#include "models/graph/graph.hpp"
#include "models/plan/state_layout.hpp"
#include "models/plan/steps.hpp"
#include "models/plan/tensor_layout.hpp"

namespace hpctrain {

/// A model and all that shapes its arithmetic, but for the sizes of batches.
struct Task {
  Graph graph;
  InputFormat training_input;
  InputFormat inference_input;  ///< of the same shape, but perhaps stored another way
  InputTransform transform;
  LossOptions loss;
  OptimizerOptions optimizer;
  Precision precision{};
};

/// Where a Buffer lies: in the state, or in the arena that the passes of all programs use in turn.
struct Location {
  bool in_arena = false;
  size_t offset = 0;
};

struct Program {
  std::vector<Step> steps;
  std::vector<Location> buffers;  ///< by Buffer::id
  size_t arena_bytes = 0;
};

/// Floats of StateLayout::sums to which a training pass adds nothing after step `ready_after`.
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
  Program training;   ///< forward, loss and backward
  Program inference;  ///< forward and loss
  Program update;
  /// They cover the sums in the order in which they get ready, and do not depend on the sizes of batches.
  std::vector<Bucket> buckets;
};

}  // namespace hpctrain
