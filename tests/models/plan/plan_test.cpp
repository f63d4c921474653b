#include "models/plan/plan.hpp"

#include <gmock/gmock.h>

#include <random>

#include "core/services.hpp"
#include "models/passes/arena.hpp"
#include "models/plan/fusion.hpp"
#include "models/weights/fine_tuning.hpp"
#include "tests/models/graph/layers.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::models::test {
namespace {

Task task_of(const std::string& layers) {
  const InputFormat input{.shape = image};
  return {.graph = graph_of(layers), .training_input = input, .inference_input = input};
}

TEST(Arena, BuffersThatLiveTogetherNeverOverlap) {
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::vector<Lifetime> buffers(random() % 30);
    for (Lifetime& buffer : buffers) {
      buffer = {1 + random() % 3000, random() % 20};
      buffer.last = buffer.first + random() % 6;
    }
    const ArenaLayout layout = pack_arena(buffers);
    for (size_t a = 0; a < buffers.size(); ++a) {
      ASSERT_EQ(layout.offsets[a] % memory_alignment, 0);
      ASSERT_LE(layout.offsets[a] + buffers[a].bytes, layout.bytes);
      for (size_t b = 0; b < a; ++b) {
        if (buffers[a].last < buffers[b].first || buffers[b].last < buffers[a].first) continue;
        ASSERT_TRUE(layout.offsets[a] + buffers[a].bytes <= layout.offsets[b] ||
                    layout.offsets[b] + buffers[b].bytes <= layout.offsets[a]);
      }
    }
  }
}

TEST(Arena, AChainNeedsTwoBuffers) {
  EXPECT_EQ(pack_arena({{512, 0, 1}, {512, 1, 2}, {512, 2, 3}, {512, 3, 4}}).bytes, 1024);
}

TEST(Fusion, NormAddAndActivationBecomeOneStep) {
  const auto nodes = fuse(graph_of("a: conv 3 padding=1 bias=false; b: batchnorm; c: add from=input,b; d: relu"));
  ASSERT_EQ(nodes.size(), 3);
  EXPECT_THAT(nodes[2].inputs, testing::ElementsAre(1, 0));
  EXPECT_EQ(std::get<PointwiseChain>(nodes[2].work).affine, Affine::batch_norm);
  EXPECT_EQ(std::get<PointwiseChain>(nodes[2].work).activation, Activation::relu);
}

TEST(Fusion, AValueThatIsReadTwiceIsKept) {
  const auto nodes = fuse(graph_of("a: batchnorm; b: relu; c: add from=a,b"));
  ASSERT_EQ(nodes.size(), 4);
  EXPECT_EQ(std::get<PointwiseChain>(nodes[1].work).activation, Activation::none);
}

TEST(Fusion, APoolJoinsANormAndGoesBeforeABias) {
  const auto nodes = fuse(graph_of("a: batchnorm; b: relu; c: maxpool; d: conv 2; e: leaky_relu; f: maxpool"));
  ASSERT_EQ(nodes.size(), 5);
  EXPECT_TRUE(std::get<PointwiseChain>(nodes[1].work).pool);
  EXPECT_TRUE(std::holds_alternative<layer::MaxPool>(nodes[3].work));
  EXPECT_EQ(std::get<PointwiseChain>(nodes[4].work).affine, Affine::bias);
  EXPECT_EQ(to_string(nodes[4].shape), "2x1x1");
}

TEST(Fusion, ABatchNormTakesInTheBiasBeforeIt) {
  const auto nodes = fuse(graph_of("a: conv 2; b: batchnorm; c: conv 2 kernel=1; d: groupnorm 1"));
  ASSERT_EQ(nodes.size(), 6);
  EXPECT_EQ(std::get<PointwiseChain>(nodes[2].work).bias_layer, 1);
  EXPECT_EQ(std::get<PointwiseChain>(nodes[4].work).affine, Affine::bias);
}

TEST(Fusion, APoolStaysBehindAnActivationThatCanFall) {
  for (const std::string activation : {"gelu", "silu", "leaky_relu slope=-1", "scale -1"}) {
    const auto nodes = fuse(graph_of("a: conv 2; b: " + activation + "; c: maxpool"));
    EXPECT_TRUE(std::holds_alternative<layer::MaxPool>(nodes.back().work)) << activation;
  }
}

TEST(Plan, AResidualBlocksGradientsAreAddedWhereTheyAreRead) {
  const Plan plan(task_of("a: batchnorm; b: relu; c: conv 3 padding=1 bias=false; d: add from=c,b"), 4, 8);
  EXPECT_TRUE(std::get<PointwiseBackward>(plan.training.steps.back()).more_dy);
  EXPECT_TRUE(std::holds_alternative<BackwardData<ConvGeometry>>(*(plan.training.steps.end() - 2)));
}

TEST(Plan, BucketsCoverTheSumsAndStartBeforeTheBackwardPassEnds) {
  const Plan plan(task_of("a: linear 2000; b: batchnorm; c: linear 2000; d: relu; e: linear 200"), 4, 8);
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
  for (const Step& step : Plan(task_of("a: maxpool; b: conv 2"), 4, 8).training.steps) {
    EXPECT_FALSE(std::holds_alternative<BackwardData<ConvGeometry>>(step));
    EXPECT_FALSE(std::holds_alternative<MaxPoolBackward>(step));
  }
}

TEST(Plan, FrozenLayersBeforeTheTrainedOnesHaveNoBackwardStepsOrSums) {
  Task task = task_of("a: conv 200; b: batchnorm; c: relu; d: global_avgpool; e: linear 2 bias=false");
  freeze_layers(task.graph, {"a", "b"});
  const Plan plan(task, 4, 8);
  EXPECT_TRUE(std::holds_alternative<Loss>(*(plan.training.steps.end() - 2)));
  EXPECT_EQ(plan.state.reduce_buffer.bytes, 512 * sizeof(float));
}

TEST(Plan, PredictingTakesNoMemoryForTrainingAndReadsNoTargets) {
  Task task = task_of("a: conv 8; b: dropout 0.5");
  task.optimizer.kind = OptimizerKind::adam;
  task.use = Use::prediction;
  const Plan plan(task, 4, 8);
  EXPECT_EQ(plan.state.saved.bytes + plan.state.reduce_buffer.bytes, plan.state.model.bytes);
  EXPECT_EQ(std::get<PointwiseForward>(plan.inference.steps.back()).y, plan.inference.output);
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
