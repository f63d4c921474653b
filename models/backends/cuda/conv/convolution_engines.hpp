#pragma once

#include <array>
#include <functional>
#include <string>
#include <vector>

#include "core/options.hpp"
#include "models/backends/cuda/conv/descriptor.hpp"
#include "models/backends/cuda/device/gpu.hpp"
#include "models/ir/geometry.hpp"

namespace hpctrain::models::cuda {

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

  /// Returns a cache key that only equal problems share.
  std::string key() const;
};

/// An engine, set up for one problem.
struct ConvolutionPlan {
  Descriptor engine_config;
  Descriptor execution;
  size_t workspace_bytes = 0;
  int64_t engine = 0;  ///< cuDNN's number for it
  std::string name;    ///< the number and the settings of its knobs
  bool uses_tensor_cores = false;
  bool is_fallback = false;  ///< from cuDNN's fallback list, which promises no speed
};

/// The plan that runs a problem. It may be replaced by one whose workspace fits `workspace_room`.
struct EngineChoice {
  ConvolutionProblem problem;
  ConvolutionPlan plan;
  size_t workspace_room = 0;
  bool has_run = false;
};

/// The input, the weights and the output, or their gradients, and then cuDNN's workspace.
using ConvolutionAddresses = std::array<void*, 4>;

Descriptor bind_addresses(const ConvolutionAddresses& addresses);

Error no_engine_for(const ConvolutionProblem& problem, const std::string& reason);

/// Whether an engine is known to give wrong results or to fault, under that version of cuDNN.
bool is_faulty(int64_t engine, const ConvolutionProblem& problem, const Gpu& gpu, size_t cudnn_version);

/// cuDNN's engines on one GPU and one stream.
class ConvolutionEngines {
 public:
  using Enough = std::function<bool(const std::vector<ConvolutionPlan>&)>;

  ConvolutionEngines(const Queue& queue, Gpu gpu);

  const Gpu& gpu() const { return gpu_; }
  cudnnHandle_t handle() const { return handle_.get(); }
  /// Plans the engines whose numerics are suitable, the likeliest to be fast first, until there are `enough`. Throws
  /// ExitCode::unavailable if there is none for this card.
  std::vector<ConvolutionPlan> candidates(const ConvolutionProblem& problem, const Enough& enough) const;
  cudnnStatus_t try_execute(const ConvolutionPlan& plan, const Descriptor& binding) const;

 private:
  Gpu gpu_;
  Handle<cudnnHandle_t, cudnnDestroy> handle_;
};

}  // namespace hpctrain::models::cuda
