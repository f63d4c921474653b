#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "models/ops/step.hpp"

namespace hpctrain::check {

/// A step's operand in fp32, and how its values are compared.
struct Operand : models::Operand {
  enum class Type {
    floats,
    words,       ///< of four bytes, which the step moves or looks up and never rounds
    choices,     ///< PoolChoice
    channels,    ///< InputChannel
    doubles,     ///< as in StepStatistics
    clip_state,  ///< the three fields of a ClipState
    bytes,       ///< which are only ever read
  };

  Type type = Type::floats;
  int64_t values = 0;  ///< It is `count` but for records, which hold several.
  /// The rounding error that a value may have, however small it is.
  double absolute_error = 0;

  size_t bytes() const { return models::Operand::bytes(Precision::fp32); }
  bool is_only_read() const { return access == Access::read; }
};

/// All that `step` reads and writes in a pass of `samples`.
std::vector<Operand> operands_of(const models::Step& step, int64_t samples, int64_t micro_batch);

}  // namespace hpctrain::check
