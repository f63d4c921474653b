#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "models/plan/program.hpp"
#include "models/plan/state_layout.hpp"
#include "models/plan/tensor_layout.hpp"

namespace hpctrain::models {

/// Floats of StateLayout::reduce_buffer that are all-reduced together. No step after `ready_after` adds to them.
struct Bucket {
  size_t ready_after = 0;
  int64_t offset = 0;
  int64_t count = 0;
};

/// A task as flat lists of steps. It tells the memory before any is taken. passes/pipeline.hpp makes one.
struct Plan {
  size_t arena_bytes() const { return std::max(training.arena_bytes, inference.arena_bytes); }

  PassSize largest_pass;
  TensorLayout tensors;
  StateLayout state;
  Program training;   ///< forward, loss and backward; empty unless for Use::training, like `update` and `buckets`
  Program inference;  ///< forward and, unless for Use::prediction, loss
  Program update;
  /// They cover the reduce buffer in the order in which they get ready, and do not depend on the sizes of batches.
  std::vector<Bucket> buckets;
};

}  // namespace hpctrain::models
