#pragma once

#include <array>
#include <map>
#include <vector>

#include "core/options.hpp"
#include "models/cuda/descriptor.hpp"
#include "models/cuda/gpu.hpp"
#include "models/plan/geometry.hpp"

namespace hpctrain::cuda {

/// Which of a convolution's three tensors is worked out from the other two.
enum class ConvolutionResult { output, input_gradient, weight_gradient };

/// One call of cuDNN.
struct ConvolutionProblem {
  ConvolutionResult result{};
  ConvGeometry geometry;
  int64_t samples = 0;
  Precision precision{};
  bool deterministic = true;
  int64_t alignment = 0;  ///< of all three tensors, in bytes
};

struct ConvolutionPlan {
  Descriptor engine_config;
  Descriptor execution;
  size_t workspace_bytes = 0;
  int64_t engine = 0;  ///< cuDNN's number for it
  bool uses_tensor_cores = false;
};

/// The input, the weights and the output, or their gradients, and then cuDNN's workspace.
using ConvolutionAddresses = std::array<void*, 4>;

/// Chooses cuDNN's engines, once for each problem however many layers pose it, and runs them on the device's stream.
class ConvolutionPlanner {
 public:
  ConvolutionPlanner(const Queue& queue, Gpu gpu);

  /// It lasts as long as the planner. Throws ExitCode::unavailable if cuDNN has no fit engine for this card.
  const ConvolutionPlan& plan(const ConvolutionProblem& problem);
  /// The first `most` engines that `plan` may choose from, the likeliest to be fast first.
  std::vector<ConvolutionPlan> candidates(const ConvolutionProblem& problem, size_t most) const;

  static Descriptor bind(const ConvolutionAddresses& addresses);
  void execute(const ConvolutionPlan& plan, const Descriptor& binding);

 private:
  Gpu gpu_;
  Handle<cudnnHandle_t, cudnnDestroy> handle_;
  std::map<std::vector<int64_t>, ConvolutionPlan> plans_;
};

}  // namespace hpctrain::cuda
