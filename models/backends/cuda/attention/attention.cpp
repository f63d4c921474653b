#include <array>
#include <map>

#include "core/small_floats.hpp"
#include "models/backends/cuda/attention/attention_planner.hpp"
#include "models/backends/cuda/ops/operators.hpp"

namespace hpctrain::models::cuda {
namespace {

/// Runs either direction's graph. The workspace holds the backward graph's scratch tensors, and then cuDNN's own.
class AttentionOperator final : public Operator {
 public:
  template <typename ProblemFor>
  AttentionOperator(const AttentionForward& step, const OperatorContext& context, const ProblemFor& problem_for)
      : planner_(context.attention), scale_(step.scale), statistics_(step.statistics) {
    if (context.options.precision != Precision::bf16) throw std::logic_error("cuDNN's fused attention needs bf16");
    for (const int64_t samples : context.options.pass_sizes) {
      const AttentionProblem problem = problem_for(samples);
      Call call{problem, &planner_.plan(problem)};
      const auto floats = [&](int64_t each) { return round_up(step.queries({samples}) * each * 4, memory_alignment); };
      call.dq_sums_at = problem.is_backward() ? floats(1) : 0;
      call.workspace_at = call.dq_sums_at + (problem.deterministic ? 0 : floats(step.q.width()));
      bytes_ = std::max(bytes_, call.workspace_at + call.plan->workspace_bytes);
      if (refusal_.empty()) refusal_ = call.plan->refusal;
      calls_.emplace(samples, std::move(call));
    }
  }

  size_t workspace_bytes() const override { return bytes_; }
  bool is_library_graph() const override { return true; }
  std::string refusal() const override { return refusal_; }

  void run(const Pass& pass, const Addresses& at, std::byte* workspace) override {
    if (!refusal_.empty()) throw Error(ExitCode::unavailable, "attention cannot run, as " + refusal_);
    Call& call = calls_.at(pass.samples);
    Pointers pointers{};
    const auto point = [&](AttentionTensor id, void* to) { pointers.at(static_cast<size_t>(id)) = to; };
    for (const auto& [id, heads] : call.problem.heads)
      point(id, at.of<BFloat16>(heads.buffer) + heads.strides(call.problem.pass).first);
    point(AttentionTensor::statistics, at.of<void>(statistics_));
    point(AttentionTensor::row_sums, workspace);
    point(AttentionTensor::dq_sums, workspace + call.dq_sums_at);
    point(AttentionTensor::scale, &scale_);
    point(AttentionTensor::one, &one_);
    if (!call.binding || pointers != call.bound) {
      call.binding = bind(call.plan->ids, pointers, workspace + call.workspace_at);
      call.bound = pointers;
    }
    planner_.execute(*call.plan, *call.binding);
  }

 private:
  using Pointers = std::array<void*, static_cast<size_t>(AttentionTensor::end)>;

  /// What one size of pass needs.
  struct Call {
    AttentionProblem problem;
    AttentionPlan* plan;
    size_t dq_sums_at = 0, workspace_at = 0;
    std::optional<Descriptor> binding;
    Pointers bound{};
  };

  static Descriptor bind(const std::vector<int64_t>& ids, const Pointers& by_id, void* workspace) {
    std::vector<void*> pointers(ids.size());
    std::ranges::transform(ids, pointers.begin(), [&](int64_t id) { return by_id.at(id); });
    return variant_pack(ids, pointers.data(), workspace);
  }

  AttentionPlanner& planner_;
  alignas(16) float scale_;
  alignas(16) float one_ = 1;
  Buffer statistics_;
  std::map<int64_t, Call> calls_;
  size_t bytes_ = 0;
  std::string refusal_;
};

}  // namespace

std::unique_ptr<Operator> operator_for(const AttentionForward& step, const OperatorContext& context) {
  return std::make_unique<AttentionOperator>(step, context,
                                             [&](int64_t samples) { return AttentionProblem(step, samples); });
}

std::unique_ptr<Operator> operator_for(const AttentionBackward& step, const OperatorContext& context) {
  return std::make_unique<AttentionOperator>(step.forward, context, [&](int64_t samples) {
    return AttentionProblem(step, samples, context.options.deterministic);
  });
}

}  // namespace hpctrain::models::cuda
