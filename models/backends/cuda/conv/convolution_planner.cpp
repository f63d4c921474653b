#include "models/backends/cuda/conv/convolution_planner.hpp"

#include <algorithm>

#include "models/backends/common/precision.hpp"
#include "models/backends/cuda/device/captured_graph.hpp"

namespace hpctrain::models::cuda {
namespace {

/// The channels are rounded up to a multiple of eight, as engines for tensor cores pad them.
size_t tensor_bytes(const ConvolutionProblem& problem) {
  const ConvGeometry& geometry = problem.geometry;
  const auto filled = [](const Shape& shape) { return round_up(shape.channels, 8) * shape.positions(); };
  return (problem.samples * (filled(geometry.input) + filled(geometry.output)) + geometry.weight_count()) *
         activation_bytes(problem.precision);
}

/// With this many channels on both sides, CUDA cores are compute-bound and tensor cores ten times as fast. cuDNN's
/// heuristics overlook that for some 1x1 kernels.
bool suits_tensor_cores(const ConvolutionProblem& problem) {
  const ConvGeometry& geometry = problem.geometry;
  return problem.precision != Precision::fp32 && geometry.groups == 1 &&
         std::min(geometry.input.channels, geometry.output.channels) >= 32;
}

/// Returns the first engine with a reasonable workspace, or else the one with the smallest. Where tensor cores suit,
/// one that uses them may come first from a little further down the list.
ConvolutionPlan likeliest_engine(const ConvolutionEngines& engines, const ConvolutionProblem& problem) {
  constexpr size_t looked_at_for_tensor_cores = 8;
  // This is enough to copy the tensors, or for a split-K reduction, as fast engines do.
  const size_t reasonable = (size_t{256} << 20) + 2 * tensor_bytes(problem);
  const auto is_reasonable = [&](const ConvolutionPlan& plan) { return plan.workspace_bytes <= reasonable; };
  const auto is_ideal = [&](const ConvolutionPlan& plan) {
    return is_reasonable(plan) && (plan.uses_tensor_cores || !suits_tensor_cores(problem));
  };
  std::vector<ConvolutionPlan> plans = engines.candidates(problem, [&](const auto& so_far) {
    return is_ideal(so_far.back()) ||
           (so_far.size() >= looked_at_for_tensor_cores && std::ranges::any_of(so_far, is_reasonable));
  });
  if (is_ideal(plans.back())) return std::move(plans.back());
  if (const auto first = std::ranges::find_if(plans, is_reasonable); first != plans.end()) return std::move(*first);
  return std::move(*std::ranges::min_element(plans, {}, &ConvolutionPlan::workspace_bytes));
}

/// Returns how much more workspace than the likeliest engine a faster one may take. It is set aside before any is
/// timed, so that the memory plan holds whichever wins.
size_t room_for_alternatives(const ConvolutionProblem& problem) {
  constexpr size_t split_k_parts = 64;
  return std::min(size_t{256} << 20,
                  2 * tensor_bytes(problem) + split_k_parts * sizeof(float) * problem.geometry.weight_count());
}

bool is_refusal(cudnnStatus_t status) { return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED; }

bool is_lack_of_memory(cudnnStatus_t status) {
  return status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED ||
         status == CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED;
}

}  // namespace

std::shared_ptr<EngineChoice> ConvolutionPlanner::choose(const ConvolutionProblem& problem) {
  std::string key = problem.key();
  if (const auto known = choices_.find(key); known != choices_.end()) return known->second;
  ConvolutionPlan plan = likeliest_engine(engines_, problem);
  const size_t room = plan.workspace_bytes + (problem.deterministic ? 0 : room_for_alternatives(problem));
  return choices_[std::move(key)] = std::make_shared<EngineChoice>(EngineChoice{problem, std::move(plan), room});
}

void ConvolutionPlanner::forget_unused() {
  std::erase_if(choices_,
                [&](const auto& entry) { return entry.second.use_count() == 1 && !timer_.has_timed(*entry.second); });
}

// Trying again is safe, as a convolution overwrites all of its result and none of its operands.
void ConvolutionPlanner::execute(EngineChoice& choice, const Descriptor& binding) {
  const cudnnStatus_t status = engines_.try_execute(choice.plan, binding);
  if (can_fall_back(choice, status)) {
    const std::string reason = describe(status);
    const auto runs = [&](const ConvolutionPlan& plan) {
      return plan.name != choice.plan.name && plan.workspace_bytes <= choice.workspace_room &&
             !can_fall_back(choice, engines_.try_execute(plan, binding));
    };
    bool ran = false;
    auto plans = engines_.candidates(choice.problem, [&](const auto& so_far) { return ran = runs(so_far.back()); });
    if (!ran) throw no_engine_for(choice.problem, reason);
    choice.plan = std::move(plans.back());
  }
  choice.has_run = true;
}

bool ConvolutionPlanner::can_fall_back(const EngineChoice& choice, cudnnStatus_t status) const {
  if (status == CUDNN_STATUS_SUCCESS) return false;
  if (is_refusal(status)) return true;
  // Running out of memory is transient, and must not decide which engine a run gets. A capturing stream may not be
  // queried.
  if (choice.has_run || is_lack_of_memory(status) || is_capturing(stream_)) check(status, "cudnnBackendExecute");
  // An error that has corrupted the context is sticky, so every later call reports it.
  const cudaError_t state = cudaStreamQuery(stream_);
  if (state != cudaErrorNotReady) check(state, "cudnnBackendExecute");
  return true;
}

}  // namespace hpctrain::models::cuda
