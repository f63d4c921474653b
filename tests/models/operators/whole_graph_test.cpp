// Whole graphs on a device: what the passes make of a graph must compute what the graph says.
#include <fmt/core.h>

#include <cmath>
#include <functional>
#include <numeric>

#include "models/backends/fusions.hpp"
#include "models/ops/views.hpp"
#include "models/passes/pipeline.hpp"
#include "models/weights/tensors.hpp"
#include "tests/models/operators/engine_support.hpp"
#include "tests/models/random_layers.hpp"

namespace hpctrain::models::test {
namespace {

struct LossAndGradients {
  double loss;
  Values gradients;
  std::vector<float> reduce_buffer;  // the gradients, and then the sums of the running statistics
  int64_t recomputed_steps;
  std::vector<std::string> kinds;  // of the steps
};

/// One training pass in fp32 under the squared error, with `move` added to the starting weights.
LossAndGradients train_once(const Graph& graph, const passes::Fusions& fusions, const Values& move = {},
                            bool recomputes = false) {
  constexpr int64_t samples = 4;
  Task task = task_for(graph);
  task.loss.kind = LossKind::mse;
  task.recomputes = recomputes;
  YieldingWaiter waiter;
  const PassSizes sizes{samples, {samples}, {}};
  Engine engine(task, CompiledPlan(make_plan(task, fusions, samples, samples), sizes, true, device()), device(),
                waiter);
  const Plan& plan = engine.plan();
  std::vector<float> weights(plan.tensors.size());
  const auto tensors = initial_tensors(graph.tensors, 1);
  for (size_t index = 0; index < tensors.size(); ++index)
    std::ranges::copy(tensors[index].values, weights.begin() + plan.tensors.offset(index));
  for (size_t index = 0; index < move.size(); ++index) weights[index] += move[index];
  engine.load(weights);

  Draw draw(1);
  const Values inputs = draw.normal(samples * task.training_input.shape.elements());
  const Values targets = draw.normal(samples * graph.output_shape().elements());
  const DeviceBatch batch(samples, inputs, std::vector<float>(targets.begin(), targets.end()));
  engine.train(batch.pass, [](size_t) {});
  const std::vector<float> gradients = download_now<float>(engine, plan.state.reduce_buffer);
  return {download_now<StepStatistics>(engine, plan.state.step_statistics).front().loss,
          {gradients.begin(), gradients.begin() + plan.tensors.trained_size()},
          gradients,
          std::ranges::count(plan.training.origins, Origin::Phase::recompute, &Origin::phase),
          plan.training.kinds};
}

double length_of(const Values& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

/// Compares each tensor's gradient with central differences of the loss, along a direction that is partly its own.
void expect_true_gradients(const Graph& graph, const passes::Fusions& fusions) {
  const Values gradients = train_once(graph, fusions).gradients;
  const TensorLayout layout(graph.tensors);
  for (size_t tensor = 0; tensor < graph.tensors.size(); ++tensor) {
    const int64_t first = layout.offset(tensor), size = graph.tensors[tensor].size();
    const Values own(gradients.begin() + first, gradients.begin() + first + size);
    ASSERT_GT(length_of(own), 0) << graph.tensors[tensor].name;
    const Values noise = Draw(tensor).normal(size);
    Values move(gradients.size());
    for (int64_t i = 0; i < size; ++i)
      move[first + i] = 0.01 * (own[i] / length_of(own) + 0.5 * noise[i] / length_of(noise));
    const double claimed = std::inner_product(move.begin(), move.end(), gradients.begin(), 0.0);
    const double rise = train_once(graph, fusions, move).loss - train_once(graph, fusions, plus(move, move, -2)).loss;
    EXPECT_NEAR(rise / 2, claimed, 0.02 * std::abs(claimed)) << graph.tensors[tensor].name;
  }
}

TEST(WholeGraphs, ComputeTheSameWithNothingFused) {
  std::mt19937 random(2);
  for (int round = 0; round < 24; ++round) {
    const std::string layers = draw_layers(random, 3 + round % 8);
    const Graph graph = graph_of(layers);
    const LossAndGradients fused = train_once(graph, device().fusions()), plain = train_once(graph, {});
    EXPECT_NEAR(fused.loss, plain.loss, 1e-5 * plain.loss) << layers;
    EXPECT_LE(length_of(plus(fused.gradients, plain.gradients, -1)), 1e-4 * length_of(plain.gradients)) << layers;
  }
}

TEST(WholeGraphs, GiveTheSameBitsWhenRecomputed) {
  std::mt19937 random(3);
  int64_t recomputed_steps = 0;
  for (int round = 0; round < 16; ++round) {
    const std::string layers = draw_layers(random, 12 + round);
    const Graph graph = graph_of(layers);
    const LossAndGradients kept = train_once(graph, device().fusions()),
                           again = train_once(graph, device().fusions(), {}, true);
    EXPECT_EQ(kept.loss, again.loss) << layers;
    EXPECT_TRUE(kept.reduce_buffer == again.reduce_buffer) << layers;
    recomputed_steps += again.recomputed_steps;
  }
  EXPECT_GT(recomputed_steps, 30);
}

TEST(WholeGraphs, ResidualBlocksComputeTheSameWithTheGpusFusions) {
  for (const std::string norm : {"batchnorm", "groupnorm 2"}) {
    std::string layers = "a: conv 8 padding=1; r0: tanh";
    for (int block = 1; block <= 6; ++block) {
      const bool projects = block % 2 == 0;
      layers += fmt::format("; c{0}: conv 8 padding=1; n{0}: {1}", block, norm);
      if (projects) layers += fmt::format("; p{0}: conv 8 kernel=1 from=r{1}; q{0}: {2}", block, block - 1, norm);
      layers += fmt::format("; s{0}: add from=n{0},{1}{2}; r{0}: relu", block, projects ? 'q' : 'r', block - !projects);
    }
    const Graph graph = graph_of(layers);
    const LossAndGradients fused = train_once(graph, cuda::fusions()), plain = train_once(graph, {}),
                           again = train_once(graph, cuda::fusions(), {}, true);
    EXPECT_EQ(std::ranges::count(fused.kinds, fmt::format("{0}+{0}+add+relu", norm.substr(0, 9))), 3 * 4);
    EXPECT_NEAR(fused.loss, plain.loss, 1e-5 * plain.loss);
    const Values ours(fused.reduce_buffer.begin(), fused.reduce_buffer.end()),
        theirs(plain.reduce_buffer.begin(), plain.reduce_buffer.end());
    EXPECT_LE(length_of(plus(ours, theirs, -1)), 1e-5 * length_of(theirs));
    EXPECT_GT(again.recomputed_steps, 0);
    EXPECT_TRUE(fused.reduce_buffer == again.reduce_buffer);
  }
}

TEST(WholeGraphs, ALayerNormAddsTheGradientOfItsInputsOtherReaders) {
  const Graph graph = graph_of("a: conv 5 stride=3; b: layernorm; c: tanh; d: add from=a,c");
  const std::vector<std::string> kinds = train_once(graph, device().fusions()).kinds;
  EXPECT_EQ(std::ranges::count(kinds, "add"), 1);
  expect_true_gradients(graph, device().fusions());
}

TEST(WholeGraphs, ALayerNormHasItsGradientsWholeAndDecomposed) {
  const Graph graph = graph_of("a: conv 5 stride=3; b: layernorm; c: softmax; d: mul from=a,c");
  expect_true_gradients(graph, device().fusions());
  expect_true_gradients(graph, {});
}

/// Attention of two heads among six positions. `cut` takes q, k or v from their projection, which is N x 6 x 24.
Graph attention_of(const std::function<Value(Graph&, Value& projection, int part)>& cut) {
  Graph graph = graph_of("a: conv 24 kernel=1", {3, {1, 1, 6}, 1});
  Value projection = ops::permute(graph, graph.outputs[0].value, {0, 2, 1});
  const models::Values inputs{cut(graph, projection, 0), cut(graph, projection, 1), cut(graph, projection, 2), {}};
  const Axes axes = graph.type(inputs[0]).axes;
  const Value y = graph.add(ops::AttentionOp(axes, axes, 2), inputs);
  graph.outputs[0].value = ops::reshape(graph, ops::permute(graph, y, {0, 1, 3, 2}), {sample_axis, {8}, {6}});
  return graph;
}

TEST(WholeGraphs, FusedAttentionIsTheComposedFormAndReadsAProjectionInPlace) {
  if (!device().fusions().has_attention_kernels({6, 6, 4, 4}, Precision::fp32)) GTEST_SKIP();
  const auto unbound = [](Graph& graph, Value& x, int part) {
    if (part == 0) x = ops::permute(graph, ops::reshape(graph, x, {sample_axis, {6}, {3}, {2}, {4}}), {2, 0, 3, 1, 4});
    return ops::reshape(graph, graph.add(ops::SliceOp(0, part, 1), {x}), {sample_axis, {2}, {6}, {4}});
  };
  const auto chunked = [](Graph& graph, Value projection, int part) {
    const Value third = graph.add(ops::SliceOp(2, 8 * part, 8), {projection});
    return ops::permute(graph, ops::reshape(graph, third, {sample_axis, {6}, {2}, {4}}), {0, 2, 1, 3});
  };
  const auto reordered = [&](Graph& graph, Value projection, int part) { return chunked(graph, projection, 2 - part); };
  const auto with_heads_inside = [&](Graph& graph, Value projection, int part) {
    if (part != 1) return chunked(graph, projection, part);
    const Value third = graph.add(ops::SliceOp(2, 8, 8), {projection});
    return ops::permute(graph, ops::reshape(graph, third, {sample_axis, {6}, {4}, {2}}), {0, 3, 1, 2});
  };
  const std::pair<Graph, bool> cases[] = {{graph_of("a: conv 8; b: attention 2"), true},
                                          {attention_of(unbound), true},
                                          {attention_of(chunked), true},
                                          {attention_of(reordered), false},
                                          {attention_of(with_heads_inside), false}};
  for (const auto& [graph, is_packed] : cases) {
    const LossAndGradients fused = train_once(graph, device().fusions()), plain = train_once(graph, {});
    SCOPED_TRACE(testing::PrintToString(fused.kinds));
    EXPECT_NEAR(fused.loss, plain.loss, 1e-5 * plain.loss);
    EXPECT_LE(length_of(plus(fused.gradients, plain.gradients, -1)), 1e-5 * length_of(plain.gradients));
    EXPECT_EQ(std::ranges::count(fused.kinds, "attention"), 2);
    EXPECT_EQ(std::ranges::count(fused.kinds, "slice") + std::ranges::count(fused.kinds, "copy") == 0, is_packed);
  }
}

TEST(WholeGraphs, RecomputedAttentionGivesTheSameBits) {
  std::string layers = "a: conv 8 kernel=1";
  for (int block = 0; block < 16; ++block) layers += "; b" + std::to_string(block) + ": attention 2";
  if (!device().fusions().has_attention_kernels({80, 80, 4, 4}, Precision::fp32)) GTEST_SKIP();
  const LossAndGradients kept = train_once(graph_of(layers), device().fusions()),
                         again = train_once(graph_of(layers), device().fusions(), {}, true);
  EXPECT_GT(std::ranges::count(again.kinds, "attention"), std::ranges::count(kept.kinds, "attention"));
  EXPECT_TRUE(kept.reduce_buffer == again.reduce_buffer);
}

TEST(WholeGraphs, AParameterThatIsReadTwiceGetsBothGradients) {
  Graph graph = graph_of("a: conv 3 padding=1; b: prelu 3 init=0.9; c: tanh", {3, {1, 4, 4}, 2});
  Value output = graph.outputs[0].value;
  for (Node node : std::vector(graph.nodes())) {
    node.inputs[0] = output;
    output = graph.add_node(node.op, node.inputs).front();
  }
  graph.outputs[0].value = output;
  expect_true_gradients(graph, device().fusions());
}

TEST(WholeGraphs, TheSampleAxisMayMoveAndMerge) {
  Graph graph = graph_of("a: conv 4 stride=2; b: conv 2 kernel=2");
  const Node second = graph.nodes()[2];
  const Value y = second.inputs[0];
  const double untouched = train_once(graph, device().fusions()).loss;
  // N,C,H,W goes to H,N,W,C and to rows of C, and back again.
  const Value moved = graph.add(ops::PermuteOp({2, 0, 3, 1}), {y});
  const Value rows = graph.add(ops::ReshapeOp({{12, Axis::Per::sample}, {4}}), {moved});
  const auto finish_from = [&](Value from) {
    const Value unmerged = graph.add(ops::ReshapeOp(graph.type(moved).axes), {from});
    const Value x = graph.add(ops::PermuteOp({1, 3, 0, 2}), {unmerged});
    const Value product = graph.add_node(second.op, {x, second.inputs[1]}).front();
    graph.outputs[0].value = graph.add(ops::BiasOp(), {product, graph.nodes()[3].inputs[1]});
  };
  finish_from(rows);
  EXPECT_EQ(train_once(graph, device().fusions()).loss, untouched);
  finish_from(ops::apply<ops::Tanh>(graph, graph.add(ops::SoftmaxOp(1), {rows})));
  expect_true_gradients(graph, device().fusions());
}

}  // namespace
}  // namespace hpctrain::models::test
