#pragma once

#include "models/ir/micro_batch_share.hpp"
#include "models/ops/step.hpp"

namespace hpctrain::models {

/// What the ranks all-reduce in the middle of a step when they share micro-batches.
struct SharedTable {
  Element element = Element::float32;
  size_t count = 0;

  size_t bytes() const { return count * size_of(element, Precision::fp32); }
};

/// It is empty except where a batch norm takes its statistics, or the sums for its input's gradient.
SharedTable shared_table_of(const Step& step, const MicroBatchShare& share);

}  // namespace hpctrain::models
