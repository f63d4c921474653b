#include "models/plan/plan.hpp"

#include <algorithm>

#include "models/plan/lowering.hpp"
#include "models/plan/program_writer.hpp"

namespace hpctrain::models {
namespace {

// A small first bucket gets the network going early, and larger ones use it better.
constexpr int64_t first_bucket_floats = int64_t{1} << 18;
constexpr int64_t later_bucket_floats = int64_t{1} << 21;

Program plan_update(const TensorLayout& tensors, const StateLayout& state, const OptimizerOptions& optimizer) {
  ProgramWriter writer;
  const int64_t trained = tensors.trained_size();
  const Buffer gradients = writer.state(state.reduce_buffer);
  const Buffer clip_state = writer.state(state.clip_state);
  writer.add(ClipAndCheckFinite{trained, static_cast<float>(optimizer.clip_norm.value_or(0)), gradients,
                                writer.state(state.step_statistics), clip_state});
  writer.add(UpdateWeights{optimizer, trained, writer.state(state.model), gradients, writer.state(state.first_moments),
                           writer.state(state.second_moments), writer.state(state.rounded_weights),
                           writer.state(state.rates), clip_state, std::ssize(tensors.trained_starts()) - 1,
                           writer.state(state.tensor_starts)});
  if (const int64_t running = tensors.running_size(); running > 0) {
    writer.add(UpdateRunningStatistics{running, writer.state(state.model, trained * sizeof(float)),
                                       writer.state(state.reduce_buffer, trained * sizeof(float)),
                                       writer.state(state.reduce_buffer, (trained + running) * sizeof(float)),
                                       writer.state(state.running_momenta), clip_state});
  }
  return std::move(writer).finish();
}

// The backward pass fills the sums from their end. The running statistics there are done before it starts.
std::vector<Bucket> plan_buckets(const TensorLayout& tensors, const std::vector<size_t>& summed_at, int64_t end) {
  std::vector<Bucket> buckets;
  size_t ready_after = 0;
  for (size_t index = summed_at.size(); index-- > 0;) {
    if (!tensors.specs()[index].is_trained()) continue;
    ready_after = std::max(ready_after, summed_at[index]);
    const int64_t start = tensors.offset(index);
    if (start > 0 && end - start < (buckets.empty() ? first_bucket_floats : later_bucket_floats)) continue;
    buckets.push_back({ready_after, start, end - start});
    end = start;
  }
  return buckets;
}

}  // namespace

Plan::Plan(const Task& task, int64_t micro_batch, int64_t capacity)
    : tensors(list_tensors(task.graph)), state(tensors, task) {
  check_task(task);
  const std::vector<Node> nodes = fuse(task.graph);
  const LoweringInput input{task, nodes, tensors, state, micro_batch, capacity};
  inference = lower_inference(input);
  if (task.use != Use::training) return;
  TrainingProgram lowered = lower_training(input);
  training = std::move(lowered.program);
  update = plan_update(tensors, state, task.optimizer);
  buckets = plan_buckets(tensors, lowered.summed_at, state.reduce_buffer.bytes / sizeof(float));
}

size_t Plan::arena_bytes() const { return std::max(training.arena_bytes, inference.arena_bytes); }

}  // namespace hpctrain::models
