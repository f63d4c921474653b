#pragma once

#include "models/ops/registry.hpp"
#include "tests/models/operators/values.hpp"

namespace hpctrain::models::test::reference {

struct Losses {
  StepStatistics step_statistics;
  Values doutput;
  Values doutput_sizes;            ///< of the terms of each gradient
  Values class_counts, confusion;  ///< of labels; the latter for up to `most_confused_classes`
};
inline constexpr int64_t most_confused_classes = 200;

Losses loss(const LossOptions& options, const Shape& shape, const Values& output, const Values& targets);

}  // namespace hpctrain::models::test::reference
