#include <gmock/gmock.h>

#include "models/attention_comparison.hpp"
#include "models/backends/fusions.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/passes/pipeline.hpp"
#include "tests/models/backends/cuda/small_gpu.hpp"
#include "tests/models/graph_of.hpp"
#include "tests/models/operators/engine_support.hpp"

namespace hpctrain::models::test {
namespace {

Task in_bf16(const Graph& graph) {
  Task task = task_for(graph);
  task.precision = Precision::bf16;
  return task;
}

// This only plans, so the size can be that of a real run.
TEST(CudnnAttention, PlansVitBaseAtABatchOf256) {
  constexpr int64_t samples = 256, heads = 12, tokens = 197;
  const Shape shape{3, {1, 224, 224}, 2};
  const Graph graph = build_graph(built_in_layers({"vit", shape, 1000, {.width = 768}}), shape);
  const Plan plan = make_plan(in_bf16(graph), cuda::fusions(), samples, samples);
  EXPECT_THAT(plan.training.kinds, testing::Not(testing::Contains("softmax")));
  SmallGpu gpu;
  for (const bool deterministic : {true, false}) {
    cuda::OperatorContext context = gpu.context(Precision::bf16, samples, samples);
    context.options.deterministic = deterministic;
    int forward_steps = 0, backward_steps = 0;
    for (const Step& step : plan.training.steps) {
      if (const auto* forward = std::get_if<AttentionForward>(&step)) {
        EXPECT_EQ(to_string(forward->q.type.axes), "3xNx12x197x64");
        const auto made = cuda::make_operator(*forward, context);
        ASSERT_EQ(made->refusal(), "");
        EXPECT_LT(made->workspace_bytes(), size_t{1} << 20);
        ++forward_steps;
      }
      if (const auto* backward = std::get_if<AttentionBackward>(&step)) {
        const auto made = cuda::make_operator(*backward, context);
        ASSERT_EQ(made->refusal(), "");
        // The deterministic engine keeps the scores' gradient, padded to 256 x 256. The other has only dq in float.
        const size_t scratch = samples * heads * (deterministic ? 2 * 256 * 256 : 4 * tokens * 64);
        EXPECT_GE(made->workspace_bytes(), deterministic ? 2 * samples * heads * tokens * tokens : scratch);
        EXPECT_LT(made->workspace_bytes(), scratch + (size_t{8} << 20));
        ++backward_steps;
      }
    }
    EXPECT_EQ(forward_steps, 12);
    EXPECT_EQ(backward_steps, 12);
  }
}

TEST(CudnnAttention, AgreesWithTheComposedFormWhenItAddsAtomically) {
  const CompiledPlan compiled(in_bf16(graph_of("a: conv 16 kernel=1; b: attention 2")), {2, {2}, {}}, false, device());
  ASSERT_TRUE(has_fused_attention(compiled.plan));
  YieldingWaiter waiter;
  EXPECT_EQ(compare_fused_attention(compiled, false, device(), waiter).value_or(AttentionFault{}).detail, "");
}

// The order of atomic sums shows in few results once they are rounded to bf16, so this takes many.
TEST(CudnnAttention, RepeatsBitForBitOverSeveralBlocksOfKeys) {
  constexpr int64_t samples = 12, count = samples * 4 * 197 * 64;
  Bench bench(Precision::bf16);
  Draw draw(1);
  const auto heads = [&] {
    const Buffer buffer = bench.tensor();
    bench.set(buffer, rounded(draw.normal(count), Precision::bf16));
    return Heads{buffer, {Element::activation, {sample_axis, {4}, {197}, {64}}, {0, 2, 1, 3}}};
  };
  const AttentionForward forward{0.125, heads(), heads(), heads(), heads(), bench.floats()};
  const AttentionBackward backward{forward, heads(), heads(), heads(), heads()};
  bench.set_to_nan(forward.statistics, count / 64);
  bench.run(*bench.make(forward, 1, {samples}), {samples}, {forward.y.buffer, forward.statistics});
  bench.run(*bench.make(backward, 1, {samples}), {samples},
            {backward.dq.buffer, backward.dk.buffer, backward.dv.buffer});
}

/// Self-attention among four tokens.
AttentionBackward step_of_width(int64_t width) {
  const Heads heads{{}, {Element::activation, {sample_axis, {2}, {4}, {width}}, row_major(4)}};
  return {{1, heads, heads, heads, heads}, heads, heads, heads, heads};
}

TEST(CudnnAttention, SaysWhyItHasNoPlan) {
  SmallGpu gpu;
  const auto made = cuda::make_operator(step_of_width(12), gpu.context(Precision::bf16, 1, 1));
  EXPECT_THAT(made->refusal(), testing::HasSubstr("cuDNN has no plan"));
  EXPECT_THROW(made->run({1}, {}, nullptr), Error);
}

TEST(CudnnAttention, IsNotTriedWhereItIsKnownToBeWrongOrNotToRepeat) {
  const auto is_tried = [](bool deterministic, int major, size_t version) {
    return cuda::known_refusal({step_of_width(8), 1, deterministic}, {.major = major}, version).empty();
  };
  EXPECT_TRUE(is_tried(true, 9, 91501));
  EXPECT_FALSE(is_tried(false, 9, 91500));
  EXPECT_FALSE(is_tried(true, 10, 91900));
  EXPECT_TRUE(is_tried(false, 10, 91900));
}

}  // namespace
}  // namespace hpctrain::models::test
