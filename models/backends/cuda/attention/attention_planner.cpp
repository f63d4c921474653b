#include "models/backends/cuda/attention/attention_planner.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace hpctrain::models::cuda {

// These are the cases in which NVIDIA's cudnn-frontend builds another graph than ours, or sets an engine's knobs.
std::string known_refusal(const AttentionProblem& problem, const Gpu& gpu, size_t cudnn_version) {
  // Before that, the backward pass needs a padding mask unless the keys are a multiple of 128.
  if (cudnn_version < 91501) return "the fused form needs cuDNN 9.15.1 or later";
  // Blackwell's heuristics do not choose its deterministic engine, and only Hopper's is documented to repeat.
  if (problem.is_backward() && problem.deterministic && gpu.major != 9)
    return fmt::format("the fused form needs train.deterministic = false on {}", gpu.name);
  return {};
}

AttentionPlan& AttentionPlanner::plan(const AttentionProblem& problem) {
  const auto [entry, is_new] = plans_.try_emplace(problem.key());
  AttentionPlan& plan = entry->second;
  if (!is_new) return plan;
  plan.refusal = known_refusal(problem, gpu_, cudnnGetVersion());
  try {
    if (plan.refusal.empty()) plan = first_engine(problem);
  } catch (const Error& fault) {
    plan.refusal = fmt::format("cuDNN has no plan for the fused form: {}", fault.what());
  }
  return plan;
}

AttentionPlan AttentionPlanner::first_engine(const AttentionProblem& problem) const {
  const OperationGraph operations = attention_graph(problem);
  const Descriptor graph = operations.finalize(handle_);
  const auto is_unsuitable = [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && problem.deterministic);
  };
  std::string reason = "it suggests no suitable engine";
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (Descriptor& engine_config : suggested_engines(graph, mode)) {
      if (std::ranges::any_of(numerical_notes(engine_of(engine_config)), is_unsuitable)) continue;
      std::optional<Descriptor> execution = try_execution_plan(engine_config, handle_, reason);
      if (!execution) continue;
      const auto bytes = static_cast<size_t>(execution->read_number(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
      return {std::move(engine_config), std::move(execution), {}, operations.ids(), bytes};
    }
  }
  throw Error(ExitCode::unavailable, reason);
}

void AttentionPlanner::execute(AttentionPlan& plan, const Descriptor& binding) const {
  const cudnnStatus_t status = cudnnBackendExecute(handle_, plan.execution.value().get(), binding.get());
  if (status != CUDNN_STATUS_SUCCESS && !plan.has_run) {
    // This clears the error, which the composed form would take for its own.
    cudaGetLastError();
    throw Error(ExitCode::unavailable, "cudnnBackendExecute failed: " + describe(status));
  }
  check(status, "cudnnBackendExecute");
  plan.has_run = true;
}

}  // namespace hpctrain::models::cuda
