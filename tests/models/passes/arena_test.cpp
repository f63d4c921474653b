#include "models/passes/arena.hpp"

#include <gmock/gmock.h>

#include <random>

#include "core/services.hpp"
#include "models/backends/fusions.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/passes/pipeline.hpp"
#include "tests/models/graph_of.hpp"
#include "tests/models/random_layers.hpp"

namespace hpctrain::models::test {
namespace {

using passes::ArenaLayout, passes::Lifetime, passes::pack_arena;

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

// These are enough for the search to give up on gaps.
TEST(Arena, ThousandsOfSizesStayApartAndWasteLittle) {
  constexpr size_t layers = 1500;
  std::mt19937 random(1);
  std::vector<Lifetime> buffers;
  size_t saved = 0;
  for (size_t layer = 0; layer < layers; ++layer) {
    const size_t bytes = memory_alignment * (1 + random() % 100000), backward = 3 * layers - 2 * layer;
    buffers.push_back({bytes, layer, backward - 1});
    buffers.push_back({bytes, backward - 2, backward});
    saved += bytes;
  }
  const ArenaLayout layout = pack_arena(buffers);
  EXPECT_LT(layout.bytes, saved * 1.02);
  int overlaps = 0;
  for (size_t a = 0; a < buffers.size(); ++a) {
    for (size_t b = 0; b < a; ++b) {
      overlaps += buffers[a].last >= buffers[b].first && buffers[b].last >= buffers[a].first &&
                  layout.offsets[a] + buffers[a].bytes > layout.offsets[b] &&
                  layout.offsets[b] + buffers[b].bytes > layout.offsets[a];
    }
  }
  EXPECT_EQ(overlaps, 0);
}

TEST(Arena, AChainNeedsTwoBuffers) {
  EXPECT_EQ(pack_arena({{512, 0, 1}, {512, 1, 2}, {512, 2, 3}, {512, 3, 4}}).bytes, 1024);
}

/// Plays a program through without regard to the lifetimes that the passes found. A write takes its bytes from whatever
/// value had them, so each read must find its own value still whole.
testing::AssertionResult keeps_its_values(const Program& program, const PassSize& pass) {
  struct Held {
    int buffer;
    size_t begin, end;
  };
  std::vector<Held> intact;
  const auto is_intact = [&](Buffer buffer) { return std::ranges::count(intact, buffer.id, &Held::buffer) > 0; };
  for (size_t index = 0; index < program.size(); ++index) {
    Operands operands = operands_of(program.step(index), pass);
    std::erase_if(operands,
                  [&](const Operand& one) { return program.buffers[one.buffer.id].space != Allocation::Space::arena; });
    for (const Operand& operand : operands) {
      if (operand.access == Operand::Access::read) continue;
      const size_t begin = program.buffers[operand.buffer.id].offset, end = begin + operand.bytes(pass.precision);
      if (end > program.arena_bytes) return testing::AssertionFailure() << "step " << index << " leaves the arena";
      std::erase_if(intact, [&](const Held& held) { return held.begin < end && begin < held.end; });
      intact.push_back({operand.buffer.id, begin, end});
    }
    for (const Operand& operand : operands) {
      if (!is_intact(operand.buffer))
        return testing::AssertionFailure() << "step " << index << " has lost its " << operand.name;
    }
  }
  for (const auto& output : program.outputs) {
    if (output && !is_intact(output) && program.buffers[output.id].space == Allocation::Space::arena)
      return testing::AssertionFailure() << "an output is lost";
  }
  return testing::AssertionSuccess();
}

TEST(Arena, TheCheckerNoticesAnOverlap) {
  Plan plan = make_plan(task_for(graph_of("a: conv 3; b: relu; c: conv 3")), cpu::fusions(), 2, 2);
  EXPECT_TRUE(keeps_its_values(plan.training, plan.largest_pass));
  // The second convolution's result now lands on the input, which the last step needs.
  const auto result_of = [&](size_t step) { return operands_of(plan.training.step(step), {}).back().buffer.id; };
  plan.training.buffers[result_of(3)].offset = plan.training.buffers[result_of(0)].offset;
  EXPECT_FALSE(keeps_its_values(plan.training, plan.largest_pass));
}

TEST(Arena, NoTwoLiveValuesOfARandomGraphOverlap) {
  std::mt19937 random(1);
  for (int round = 0; round < 168; ++round) {
    const std::string layers = draw_layers(random, 2 + round % 24);
    SCOPED_TRACE(layers);
    Task task = task_for(graph_of(layers));
    task.precision = round % 2 == 0 ? Precision::bf16 : Precision::fp32;
    task.use = round % 7 == 0 ? Use::prediction : Use::training;
    task.recomputes = round % 6 < 3;
    task.augment.flip.w = round % 5 == 0 ? 1 : 0;
    const int frozen_layers = round % 3 == 0 ? static_cast<int>(random() % 12) : 0;
    for (TensorSpec& tensor : task.graph.tensors)
      tensor.frozen = tensor.layer < frozen_layers && tensor.layer < task.graph.tensors.back().layer;
    const passes::Fusions fusions = round % 4 == 3   ? passes::Fusions{}
                                    : round % 4 == 2 ? cpu::fusions()
                                                     : cuda::fusions();
    const Plan plan = make_plan(task, fusions, 1 + round % 3, 1 + round % 8);
    ASSERT_TRUE(keeps_its_values(plan.training, plan.largest_pass));
    ASSERT_TRUE(keeps_its_values(plan.inference, plan.largest_pass));
    ASSERT_EQ(arena_bytes_for(make_plan(task, fusions, 1, 1), 1 + round % 3, 1 + round % 8), plan.arena_bytes());
  }
}

TEST(Arena, TheBuiltInModelsNeedNoMoreThanInTheFirstRelease) {
  const auto bytes = [](const BuiltIn& model, int64_t samples) {
    Task task = task_for(build_graph(built_in_layers(model), model.input));
    task.precision = Precision::bf16;
    return std::max(make_plan(task, cpu::fusions(), samples, samples).arena_bytes(),
                    make_plan(task, cuda::fusions(), samples, samples).arena_bytes());
  };
  EXPECT_LE(bytes({"mlp", {1, {1, 28, 28}, 2}, 10}, 128), 430080);
  EXPECT_LE(bytes({"resnet18", {3, {1, 32, 32}, 2}, 10}, 32), 79926784);
  EXPECT_LE(bytes({"resnet50", {3, {1, 224, 224}, 2}, 1000}, 256), 11458002432);
  EXPECT_LE(bytes({"unet", {1, {64, 64, 64}, 3}, 3}, 2), 447372288);
  EXPECT_LE(bytes({"cosmoflow", {4, {128, 128, 128}, 3}, 4}, 4), 805306368);
}

TEST(Arena, RecomputingHalvesTheActivationsOfDeepModelsForLittleMoreWork) {
  for (const BuiltIn& model : {BuiltIn{"unet", {1, {64, 64, 64}, 3}, 3}, BuiltIn{"unet", {3, {1, 256, 256}, 2}, 2},
                               BuiltIn{"resnet50", {3, {1, 224, 224}, 2}, 1000}}) {
    Task task = task_for(build_graph(built_in_layers(model), model.input));
    const Plan keeping = make_plan(task, cuda::fusions(), 2, 2);
    task.recomputes = true;
    const Plan recomputing = make_plan(task, cuda::fusions(), 2, 2);
    const auto flops = [](const Program& program) {
      double total = 0;
      for (size_t index = 0; index < program.size(); ++index) total += cost_of(program.step(index), 2, {}).flops;
      return total;
    };
    EXPECT_LE(recomputing.arena_bytes(), keeping.arena_bytes() / 2) << model.name;
    EXPECT_LE(flops(recomputing.training), 1.3 * flops(keeping.training)) << model.name;
  }
}

}  // namespace
}  // namespace hpctrain::models::test
