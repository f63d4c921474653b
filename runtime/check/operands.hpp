#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "models/plan/steps.hpp"

namespace hpctrain::check {

/// A buffer that a step uses in fp32.
struct Operand {
  enum class Type {
    floats,
    words,            ///< of four bytes, which the step moves or looks up and never rounds
    choices,          ///< PoolChoice
    channels,         ///< InputChannel
    step_statistics,  ///< the doubles of a StepStatistics
    clip_state,       ///< the three fields of a ClipState
  };
  enum class Access { read, written, updated };

  const char* name = "";  ///< completes "in the ..."
  models::Buffer buffer;
  int64_t count = 0;
  Access access = Access::read;
  Type type = Type::floats;
  /// The rounding error that a value may have, however small it is.
  double absolute_error = 0;

  size_t bytes() const;
};

/// All that `step` reads and writes in a pass of `samples`, apart from the batch. A product's result is last.
std::vector<Operand> operands_of(const models::Step& step, int64_t samples, int64_t micro_batch);

}  // namespace hpctrain::check
