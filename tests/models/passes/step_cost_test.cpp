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

TEST(StepCost, APassMovesItsWeightsOnce) {
  const LinearGeometry linear{30, 20};
  EXPECT_EQ(cost_of(Forward<LinearGeometry>{linear}, 5, Precision::bf16).bytes, 2 * (5 * 50 + 600));
  EXPECT_EQ(cost_of(BackwardWeights<LinearGeometry>{linear}, 5, Precision::bf16).bytes, 2 * 5 * 50 + 2 * 4 * 600);
}

TEST(StepCost, ANormReadsTwiceAndAFusedPoolWritesLess) {
  PointwiseForward step{.formula = {.shape = {8, {1, 4, 4}, 2}, .affine = Affine::bias, .x = {0}}, .y = {1}};
  EXPECT_EQ(cost_of(step, 1, Precision::fp32).bytes, 4 * 2 * 128);
  step.formula.affine = Affine::batch_norm;
  EXPECT_EQ(cost_of(step, 1, Precision::fp32).bytes, 4 * 3 * 128);
  step.formula.pool = PoolGeometry{step.formula.shape, {8, {1, 2, 2}, 2}, {}};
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
