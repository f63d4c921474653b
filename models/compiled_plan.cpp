#include "models/compiled_plan.hpp"

#include <algorithm>
#include <utility>

#include "models/backends/shared_table.hpp"
#include "models/passes/pipeline.hpp"

namespace hpctrain::models {

int64_t PassSizes::largest() const {
  return std::max(training.empty() ? 1 : training.back(), inference.empty() ? 1 : inference.back());
}

CompiledPlan::CompiledPlan(const Task& task, const PassSizes& passes, bool deterministic, Device& device)
    : CompiledPlan(make_plan(task, device.fusions(), passes.micro_batch, passes.largest()), passes, deterministic,
                   device) {}

CompiledPlan::CompiledPlan(Plan made, PassSizes passes, bool deterministic, Device& device)
    : plan(std::move(made)), sizes(std::move(passes)) {
  const auto compile = [&](const Program& program, const std::vector<int64_t>& pass_sizes) {
    Operators operators;
    if (pass_sizes.empty()) return operators;
    const OperatorOptions options{plan.largest_pass.precision, deterministic,
                                  std::min(sizes.micro_batch, pass_sizes.back()), pass_sizes};
    for (size_t index = 0; index < program.size(); ++index) {
      operators.push_back(device.make_operator(program.step(index), options));
      workspace_bytes = std::max(workspace_bytes, operators.back()->workspace_bytes());
    }
    return operators;
  };
  training = compile(plan.training, sizes.training);
  inference = compile(plan.inference, sizes.inference);
  update = compile(plan.update, {1});
  const MicroBatchShare largest{.micro_batches = sizes.shared_parts, .parts = sizes.shared_parts};
  for (size_t index = 0; index < plan.training.size(); ++index)
    shared_sums_bytes = std::max(shared_sums_bytes, shared_table_of(plan.training.step(index), largest).bytes());
}

}  // namespace hpctrain::models
