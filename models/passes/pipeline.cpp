#include "models/passes/pipeline.hpp"

#include <algorithm>
#include <utility>

#include "models/passes/graph_passes.hpp"
#include "models/passes/lower.hpp"
#include "models/passes/memory_passes.hpp"

namespace hpctrain::models {
namespace {

/// All the passes, in their order.
Program compile_program(const Task& task, bool training, const passes::Fusions& fusions, const Plan& plan) {
  Graph graph = task.graph;
  graph.training = training;
  graph = passes::attach_data_and_loss(std::move(graph), task, plan.state);
  if (!task.composes_attention) graph = passes::fuse_attention(std::move(graph), fusions, task.precision);
  graph = passes::decompose(std::move(graph), fusions.whole_ops);
  graph = passes::fuse(std::move(graph), fusions.forward);
  if (training) {
    graph = passes::differentiate(std::move(graph));
    graph = passes::fuse(std::move(graph), fusions.backward);
    if (task.recomputes) graph = passes::recompute(std::move(graph));
  }
  graph = passes::choose_layouts(std::move(graph));

  Program program = passes::lower(graph, plan.tensors, plan.state, task.seed);
  passes::find_lifetimes(program, plan.largest_pass);
  passes::lay_out_arena(program, plan.largest_pass);
  return program;
}

}  // namespace

Plan make_plan(const Task& task, const passes::Fusions& fusions, int64_t micro_batch, int64_t capacity) {
  check_task(task);
  const TensorLayout tensors(task.graph.tensors);
  Plan plan{{capacity, micro_batch, task.precision}, tensors, StateLayout(tensors, task)};
  plan.inference = compile_program(task, false, fusions, plan);
  if (task.use != Use::training) return plan;
  plan.training = compile_program(task, true, fusions, plan);
  plan.buckets = passes::place_all_reduces(plan.training, plan.tensors, plan.state);
  plan.update = passes::lower_update(plan.tensors, plan.state, task.optimizer);
  return plan;
}

size_t arena_bytes_for(const Plan& plan, int64_t micro_batch, int64_t capacity) {
  const PassSize pass{capacity, micro_batch, plan.largest_pass.precision};
  return std::max(passes::arena_bytes(plan.training, pass), passes::arena_bytes(plan.inference, pass));
}

}  // namespace hpctrain::models
