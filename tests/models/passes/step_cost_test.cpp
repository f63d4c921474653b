#include <gmock/gmock.h>

#include "models/backends/fusions.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/ops/registry.hpp"
#include "models/ops/step.hpp"
#include "models/passes/pipeline.hpp"
#include "tests/models/graph_of.hpp"

namespace hpctrain::models::test {
namespace {

// torchvision documents 4.09 billion multiply-adds.
TEST(StepCost, ResNet50HasItsPublishedArithmetic) {
  const Shape input{3, {1, 224, 224}, 2};
  const Plan plan =
      make_plan(task_for(build_graph(built_in_layers({"resnet50", input, 1000}), input)), cuda::fusions(), 1, 1);
  double flops = 0;
  for (const Step& step : plan.inference.steps)
    flops += is_conv_or_gemm(step) ? cost_of(step, 1, Precision::bf16).flops : 0;
  EXPECT_NEAR(flops, 2 * 4.09e9, 1e7);
}

TEST(StepCost, AResNet50StepOf256MovesAtMost85GB) {
  const Shape input{3, {1, 224, 224}, 2};
  Task task = task_for(build_graph(built_in_layers({"resnet50", input, 1000}), input));
  task.training_input.type = ElementType::uint8;
  task.optimizer.momentum = 0.9;
  task.precision = Precision::bf16;
  const Plan plan = make_plan(task, cuda::fusions(), 16, 256);
  double bytes = 0;
  for (const Program* program : {&plan.training, &plan.update}) {
    for (const Step& step : program->steps) bytes += cost_of(step, 256, Precision::bf16).bytes;
  }
  EXPECT_LE(bytes, 85e9);
}

TEST(StepCost, APassMovesItsWeightsOnce) {
  const LinearGeometry linear{30, 20};
  EXPECT_EQ(cost_of(Forward<LinearGeometry>{linear}, 5, Precision::bf16).bytes, 2 * (5 * 50 + 600));
  EXPECT_EQ(cost_of(BackwardWeights<LinearGeometry>{linear}, 5, Precision::bf16).bytes, 2 * 5 * 50 + 2 * 4 * 600);
}

TEST(StepCost, ANormReadsTwiceAndAFusedPoolWritesLess) {
  NormActForward step{.spec = {.shape = {8, {1, 4, 4}, 2}, .affine = Affine::bias, .x = {0}}, .y = {1}};
  EXPECT_EQ(cost_of(step, 1, Precision::fp32).bytes, 4 * 2 * 128);
  step.spec.affine = Affine::batch_norm;
  EXPECT_EQ(cost_of(step, 1, Precision::fp32).bytes, 4 * 3 * 128);
  step.spec.pool = PoolGeometry{step.spec.shape, {8, {1, 2, 2}, 2}, {}};
  EXPECT_EQ(cost_of(step, 1, Precision::fp32).bytes, 4 * (2 * 128 + 32));
}

TEST(StepName, StepsThatLayersShareAreNamedForTheLayer) {
  const Task task = task_for(graph_of("a: deconv 2 bias=false; b: upsample 2; c: deconv 2 bias=false"));
  const Plan plan = make_plan(task, cuda::fusions(), 1, 1);
  std::vector<std::string> names;
  for (size_t index = 0; index < plan.training.steps.size(); ++index) {
    const StepName name = plan.training.name_step(index, task.graph);
    names.push_back(name.phase + ":" + name.layer + ":" + name.kind);
  }
  EXPECT_THAT(names,
              testing::ElementsAre("forward:input:load", "forward:a:deconv", "forward:b:upsample", "forward:c:deconv",
                                   "forward::loss", "backward:c:deconv weights", "backward:c:deconv data",
                                   "backward:b:upsample", "backward:a:deconv weights"));
}

}  // namespace
}  // namespace hpctrain::models::test
