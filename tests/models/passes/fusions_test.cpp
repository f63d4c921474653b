#include "models/backends/fusions.hpp"

#include <gmock/gmock.h>

#include <span>

#include "models/ops/registry.hpp"
#include "models/passes/graph_passes.hpp"
#include "models/passes/pipeline.hpp"
#include "models/weights/fine_tuning.hpp"
#include "tests/models/graph_of.hpp"

namespace hpctrain::models::test {
namespace {

/// The forward nodes of training, without the loss. The first loads the data.
std::vector<Node> fused(const std::string& layers, const passes::Fusions& fusions = cuda::fusions()) {
  Task task = task_for(graph_of(layers));
  task.use = Use::prediction;
  const Graph graph =
      passes::attach_data_and_loss(task.graph, task, StateLayout(TensorLayout(task.graph.tensors), task));
  std::vector<Node> nodes = passes::fuse(passes::decompose(graph, fusions.whole_ops), fusions.forward).nodes();
  nodes.pop_back();
  return nodes;
}

const NormAct& spec_of(const Node& node) { return dynamic_cast<const ops::NormActOp&>(*node.op).spec; }

TEST(Fusion, NormAddAndActivationBecomeOneStep) {
  const auto nodes = fused("a: conv 3 padding=1 bias=false; b: batchnorm; c: add from=input,b; d: relu");
  ASSERT_EQ(nodes.size(), 3);
  EXPECT_THAT(std::span(nodes[2].inputs).first(2), testing::ElementsAre(nodes[1].outputs[0], nodes[0].outputs[0]));
  EXPECT_EQ(spec_of(nodes[2]).affine, Affine::batch_norm);
  EXPECT_EQ(spec_of(nodes[2]).activation, Activation::relu);
}

TEST(Fusion, AValueThatIsReadTwiceIsKept) {
  const auto nodes = fused("a: batchnorm; b: relu; c: add from=a,b");
  ASSERT_EQ(nodes.size(), 4);
  EXPECT_EQ(spec_of(nodes[1]).activation, Activation::none);
}

TEST(Fusion, APoolJoinsANormAndGoesBeforeABias) {
  const auto nodes = fused("a: batchnorm; b: relu; c: maxpool; d: conv 2; e: leaky_relu; f: maxpool");
  ASSERT_EQ(nodes.size(), 5);
  EXPECT_TRUE(spec_of(nodes[1]).pool);
  EXPECT_TRUE(nodes[3].as<ops::MaxPoolOp>());
  EXPECT_EQ(spec_of(nodes[4]).affine, Affine::bias);
  EXPECT_EQ(to_string(spec_of(nodes[4]).shape), "2x1x1");
}

TEST(Fusion, ABatchNormTakesInTheBiasBeforeIt) {
  const auto nodes = fused("a: conv 2; b: batchnorm; c: conv 2 kernel=1; d: groupnorm 1");
  ASSERT_EQ(nodes.size(), 6);
  EXPECT_TRUE(nodes[2].inputs[ops::NormActOp::input_bias]);
  EXPECT_EQ(spec_of(nodes[4]).affine, Affine::bias);
}

TEST(Fusion, SoDoesAnInstanceNorm) { EXPECT_EQ(fused("a: conv 2; b: instancenorm").size(), 3); }

TEST(Fusion, APoolStaysBehindAnActivationThatCanFall) {
  for (const std::string activation : {"gelu", "silu", "leaky_relu slope=-1", "scale -1"}) {
    const auto nodes = fused("a: conv 2; b: " + activation + "; c: maxpool");
    EXPECT_TRUE(nodes.back().as<ops::MaxPoolOp>()) << activation;
  }
}

TEST(Fusion, IsOnlyWhatTheBackEndChooses) {
  EXPECT_EQ(fused("a: batchnorm; b: add from=a,input; c: relu; d: maxpool", {}).size(), 5);
  EXPECT_EQ(
      fused("a: batchnorm; b: add from=a,input; c: relu; d: maxpool", {.forward = {passes::fuse_residual}}).size(), 4);
  EXPECT_EQ(fused("a: layernorm").size(), 2);
  EXPECT_GT(fused("a: layernorm", {}).size(), 8);
}

TEST(Fusion, AFrozenBatchNormLeavesTheBiasBeforeItInBothModes) {
  Task task = task_for(graph_of("a: conv 2; b: batchnorm"));
  freeze_layers(task.graph, {"b"});
  const Plan plan = make_plan(task, cuda::fusions(), 2, 2);
  EXPECT_THAT(plan.training.kinds, testing::Contains("bias"));
  EXPECT_THAT(plan.inference.kinds, testing::Contains("bias"));
}

// The comparisons with PyTorch keep layers apart in this way.
TEST(Fusion, StopsAtADropoutOfZero) { EXPECT_EQ(fused("a: batchnorm; b: dropout 0; c: relu").size(), 4); }

}  // namespace
}  // namespace hpctrain::models::test
