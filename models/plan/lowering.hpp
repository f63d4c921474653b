#pragma once

#include <vector>

#include "models/plan/fusion.hpp"
#include "models/plan/plan.hpp"

namespace hpctrain::models {

struct LoweringInput {
  const Task& task;
  const std::vector<Node>& nodes;
  const TensorLayout& tensors;
  const StateLayout& state;
  int64_t micro_batch;
  int64_t capacity;
};

struct TrainingProgram {
  Program program;
  std::vector<size_t> summed_at;  ///< for each tensor, the step that adds to its gradient or its sums
};

TrainingProgram lower_training(const LoweringInput& input);
Program lower_inference(const LoweringInput& input);

}  // namespace hpctrain::models
