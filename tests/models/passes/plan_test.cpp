#include <gmock/gmock.h>

#include "models/backends/fusions.hpp"
#include "models/ops/registry.hpp"
#include "models/passes/pipeline.hpp"
#include "models/weights/fine_tuning.hpp"
#include "tests/models/graph_of.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::models::test {
namespace {

Task task_of(const std::string& layers) { return task_for(graph_of(layers)); }
Plan plan_of(const Task& task) { return make_plan(task, cuda::fusions(), 4, 8); }

TEST(Plan, AResidualBlocksGradientsAreAddedWhereTheyAreRead) {
  const Plan plan = plan_of(task_of("a: batchnorm; b: relu; c: conv 3 padding=1 bias=false; d: add from=c,b"));
  EXPECT_TRUE(std::get<NormActBackward>(plan.training.steps.back()).more_dy);
  EXPECT_TRUE(std::holds_alternative<BackwardData<ConvGeometry>>(*(plan.training.steps.end() - 2)));
}

TEST(Plan, BucketsCoverTheSumsAndStartBeforeTheBackwardPassEnds) {
  const Plan plan = plan_of(task_of("a: linear 2000; b: batchnorm; c: linear 2000; d: relu; e: linear 200"));
  ASSERT_EQ(plan.buckets.size(), 3);
  int64_t end = plan.state.reduce_buffer.bytes / sizeof(float);
  for (const Bucket& bucket : plan.buckets) {
    EXPECT_EQ(bucket.offset + bucket.count, end);
    end = bucket.offset;
    const auto& last = std::get<BackwardWeights<LinearGeometry>>(plan.training.steps.at(bucket.ready_after));
    EXPECT_EQ(plan.training.buffers.at(last.dweights.id).offset,
              plan.state.reduce_buffer.offset + bucket.offset * sizeof(float));
  }
  EXPECT_EQ(end, 0);
  EXPECT_EQ(plan.buckets.back().ready_after, plan.training.steps.size() - 1);
}

TEST(Plan, NoGradientIsComputedForTheData) {
  const Plan plan = plan_of(task_of("a: maxpool; b: conv 2"));
  for (const Step& step : plan.training.steps) {
    EXPECT_FALSE(std::holds_alternative<BackwardData<ConvGeometry>>(step));
    EXPECT_FALSE(std::holds_alternative<MaxPoolBackward>(step));
  }
}

TEST(Plan, FrozenLayersBeforeTheTrainedOnesHaveNoBackwardStepsOrSums) {
  Task task = task_of("a: conv 200; b: batchnorm; c: relu; d: global_avgpool; e: linear 2 bias=false");
  freeze_layers(task.graph, {"a", "b"});
  const Plan plan = plan_of(task);
  EXPECT_TRUE(std::holds_alternative<Loss>(*(plan.training.steps.end() - 2)));
  EXPECT_EQ(plan.state.reduce_buffer.bytes, 512 * sizeof(float));
}

TEST(Plan, PredictingTakesNoMemoryForTrainingAndReadsNoTargets) {
  Task task = task_of("a: conv 8; b: dropout 0.5");
  task.optimizer.kind = OptimizerKind::adam;
  task.use = Use::prediction;
  const Plan plan = plan_of(task);
  EXPECT_EQ(plan.state.saved.bytes + plan.state.reduce_buffer.bytes, plan.state.model.bytes);
  EXPECT_EQ(std::get<NormActForward>(plan.inference.steps.back()).y, plan.inference.outputs.at(0));
}

/// An op with a mistake of its author's choosing.
struct FaultyOp final : Op {
  enum class Fault { no_gradient, undeclared_operand, wrong_size };
  explicit FaultyOp(Fault chosen) : fault(chosen) {}

  std::string name() const override { return "faulty"; }
  Types infer_types(const Types& inputs) const override { return {inputs[0]}; }
  void gradient(Backward& backward) const override {
    if (fault != Fault::no_gradient) backward.set_gradient(0, backward.dy());
  }
  void lower(Lowering& out) const override {
    if (fault == Fault::undeclared_operand) out.temporary(out.input_type(0));
    out.emit(SoftmaxForward{fault == Fault::wrong_size ? 1 : 2, 1, out.input(0), out.output(0)});
  }

  Fault fault;
};

TEST(Plan, AnOpsMistakesAreFoundBeforeAnythingRuns) {
  const auto expect_found = [](FaultyOp::Fault fault, const char* words) {
    Graph graph = graph_of("a: linear 2");
    graph.outputs[0].value = graph.add(FaultyOp(fault), {graph.outputs[0].value});
    EXPECT_THAT([&] { plan_of(task_for(graph)); }, testing::ThrowsMessage<std::logic_error>(testing::HasSubstr(words)));
  };
  expect_found(FaultyOp::Fault::no_gradient, "gives no gradient");
  expect_found(FaultyOp::Fault::undeclared_operand, "no step's operand");
  expect_found(FaultyOp::Fault::wrong_size, "another size");
}

TEST(Plan, AStepReachesOnlyItsOperands) {
  Addresses addresses;
  const std::array declared{addresses.add(&addresses)};
  const Buffer other = addresses.add(&addresses);
  addresses.restrict_to(declared);
  EXPECT_EQ(addresses.of<void>(declared[0]), &addresses);
  EXPECT_THROW(addresses.of<void>(other), std::logic_error);
}

TEST(Plan, ADropoutInsideAnotherOpIsOffInInference) {
  struct Block final : CompositeOp {
    std::string name() const override { return "block"; }
    Types infer_types(const Types& inputs) const override { return {inputs[0]}; }
    Value decompose(Graph& graph, const Values& inputs) const override {
      return graph.add(ops::DropoutOp(0.5F, 0), {inputs[0], graph.sample_keys()});
    }
  };
  Graph graph = graph_of("a: linear 2");
  graph.outputs[0].value = graph.add(Block(), {graph.outputs[0].value});
  const Plan plan = plan_of(task_for(graph));
  EXPECT_THAT(plan.training.kinds, testing::Contains("dropout"));
  EXPECT_THAT(plan.inference.kinds, testing::Not(testing::Contains("dropout")));
}

TEST(Plan, AValueHasOneAxisOfSamples) {
  Graph graph = graph_of("a: linear 1");
  const Value column = graph.outputs[0].value, row = graph.add(ops::PermuteOp({1, 0}), {column});
  EXPECT_THROW(ops::apply<ops::Mul>(graph, column, row), TypeError);
}

TEST(Plan, APermutationIsCopiedOnlyIfItMovesBytes) {
  const auto copies = [](const Shape& input, const std::vector<int>& order) {
    Graph graph = graph_of("a: conv 3 kernel=1", input);
    graph.outputs[0].value = graph.add(ops::PermuteOp(order), {graph.outputs[0].value});
    return std::ranges::count(plan_of(task_for(graph)).inference.kinds, "copy");
  };
  EXPECT_EQ(copies(image, {0, 1, 3, 2}), 1);
  EXPECT_EQ(copies({3, {1, 1, 10}, 2}, {0, 1, 3, 2}), 0);
}

TEST(Plan, ASoftmaxOverPermutedChannelsNeedsNoCopy) {
  Graph graph = graph_of("a: conv 3");
  const Value last = graph.add(ops::PermuteOp({0, 2, 3, 1}), {graph.outputs[0].value});
  graph.outputs[0].value = graph.add(ops::PermuteOp({0, 3, 1, 2}), {graph.add(ops::SoftmaxOp(3), {last})});
  EXPECT_THAT(plan_of(task_for(graph)).training.kinds, testing::Not(testing::Contains("copy")));
}

TEST(Task, AugmentationMustFitTheShapes) {
  const auto expect_misfit = [](const std::string& layers, const AugmentOptions& moves, const std::string& words) {
    Task task = task_of(layers);
    task.augment = moves;
    support::expect_fault(support::fault_of([&] { check_task(task); }), ExitCode::bad_config,
                          {"data.augment", "3x8x10", words});
  };
  expect_misfit("a: linear 2", {.flip = {1, 0, 0}}, "flip D");
  expect_misfit("a: linear 2", {.rot90 = true}, "same length");
  expect_misfit("a: conv 2", {.shift = 1}, "2x6x8");
}

}  // namespace
}  // namespace hpctrain::models::test
