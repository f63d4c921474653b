#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "models/backends/cuda/attention/attention_graphs.hpp"
#include "models/backends/cuda/device/gpu.hpp"

namespace hpctrain::models::cuda {

/// An engine that is set up for one AttentionProblem, or else the reason why there is none.
struct AttentionPlan {
  std::optional<Descriptor> engine_config, execution;
  std::string refusal;
  std::vector<int64_t> ids;  ///< of the tensors that it needs
  size_t workspace_bytes = 0;
  bool has_run = false;
};

/// Why fused attention is not to be tried on that card under that version of cuDNN. It is empty if it may be.
std::string known_refusal(const AttentionProblem& problem, const Gpu& gpu, size_t cudnn_version);

/// Plans cuDNN's fused attention, and runs it. cuDNN takes seconds to compile a plan's kernels, so each plan is made
/// once and kept.
class AttentionPlanner {
 public:
  AttentionPlanner(cudnnHandle_t handle, Gpu gpu) : handle_(handle), gpu_(std::move(gpu)) {}

  AttentionPlan& plan(const AttentionProblem& problem);
  /// A plan that fails its first run throws ExitCode::unavailable.
  void execute(AttentionPlan& plan, const Descriptor& binding) const;

 private:
  AttentionPlan first_engine(const AttentionProblem& problem) const;

  cudnnHandle_t handle_;
  Gpu gpu_;
  std::map<std::string, AttentionPlan> plans_;
};

}  // namespace hpctrain::models::cuda
