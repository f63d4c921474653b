// These only plan, so the sizes can be those of real runs.
#include <set>

#include "models/backends/common/precision.hpp"
#include "models/backends/fusions.hpp"
#include "models/frontends/layers/layers.hpp"
#include "models/frontends/zoo/zoo.hpp"
#include "models/passes/pipeline.hpp"
#include "tests/models/backends/cuda/small_gpu.hpp"
#include "tests/models/operators/geometries.hpp"

namespace hpctrain::models::test {
namespace {

using cuda::ConvolutionResult;

class FullSizes : public PrecisionTest {
 protected:
  void check_model(const std::string& name, const Shape& shape, int64_t outputs,
                   std::initializer_list<int64_t> batches) {
    SCOPED_TRACE(name);
    const InputFormat input{.shape = shape};
    const Task task{.graph = build_graph(built_in_layers({name, shape, outputs}), shape),
                    .training_input = input,
                    .inference_input = input,
                    .precision = GetParam()};
    for (const int64_t samples : batches) {
      int convolutions = 0;
      const Plan plan = make_plan(task, cuda::fusions(), samples, samples);
      for (const Step& step : plan.training.steps) {
        if (const auto* forward = std::get_if<Forward<ConvGeometry>>(&step)) check(forward->geometry, samples);
        if (const auto* deconv = std::get_if<BackwardData<ConvGeometry>>(&step)) check(deconv->geometry, samples);
        convolutions += std::holds_alternative<BackwardWeights<ConvGeometry>>(step) ? 1 : 0;
      }
      EXPECT_GE(convolutions, 2);
    }
  }

  void check(const ConvGeometry& geometry, int64_t samples) {
    const std::string layer = std::to_string(samples) + " samples of " + describe(geometry);
    if (!checked_.insert(layer).second) return;
    check_convolution(layer + ", y", {ConvolutionResult::output, geometry}, samples);
    check_convolution(layer + ", dx", {ConvolutionResult::input_gradient, geometry}, samples);
    check_convolution(layer + ", dweights", {ConvolutionResult::weight_gradient, geometry}, samples);
  }

  void check_convolution(const std::string& name, const cuda::ConvolutionStep& step, int64_t samples) {
    SCOPED_TRACE(name);
    const cuda::OperatorContext context = gpu_.context(GetParam(), samples, samples);
    const auto filled_up = [](const Shape& shape) { return round_up(shape.channels, 8) * shape.positions(); };
    const size_t tensors =
        activation_bytes(GetParam()) * samples * (filled_up(step.geometry.input) + filled_up(step.geometry.output));
    EXPECT_LE(make_convolution(step, context)->workspace_bytes(), (size_t{400} << 20) + 2 * tensors);
    for (const auto& [slice, folding, problem] : convolution_calls(step, context.options, samples)) {
      const auto& [input, output, window, groups] = problem.geometry;
      EXPECT_LE(problem.samples * std::max(input.elements(), output.elements()), INT32_MAX);
      const cuda::ConvolutionPlan& chosen = context.planner.choose(problem)->plan;
      if (is_narrow(GetParam()) && std::min(input.channels, output.channels) >= 32) {
        EXPECT_TRUE(chosen.uses_tensor_cores) << "engine " << chosen.name;
      }
      if (input.rank == 3 && step.result == ConvolutionResult::input_gradient) {
        EXPECT_NE(chosen.engine, 23) << "it gives wrong results";
      }
    }
  }

  SmallGpu gpu_;
  std::set<std::string> checked_;
};

TEST_P(FullSizes, ResNets) {
  for (const char* name : {"resnet18", "resnet34", "resnet50"}) check_model(name, {3, {1, 224, 224}, 2}, 1000, {256});
}

TEST_P(FullSizes, CosmoFlow) { check_model("cosmoflow", {4, {128, 128, 128}, 3}, 4, {1, 2, 4, 8, 16, 32, 64}); }

TEST_P(FullSizes, UNets) {
  check_model("unet", {4, {1, 1, 65536}, 1}, 1, {32});
  check_model("unet", {3, {1, 512, 512}, 2}, 2, {16});
  check_model("unet", {1, {128, 128, 128}, 3}, 3, {2});
}

TEST_P(FullSizes, ConvNet) { check_model("convnet", {1, {1, 28, 28}, 2}, 10, {128}); }

TEST_P(FullSizes, SamplesOfMoreThan2To31Elements) {
  check(make_conv({32, {512, 512, 512}, 3}, 32, cubic_window(3, 3, 1, 1)), 2);
  check(make_conv({64, {1, 9001, 9001}, 2}, 128, cubic_window(2, 2, 2, 0)), 1);
  check(make_conv({16, {1, 1, 3000000000}, 1}, 16, cubic_window(1, 5, 1, 2)), 1);
}

TEST(FirstLayers, AreNotPaddedToEightChannels) {
  SmallGpu gpu;
  const auto workspace_mib = [&](ConvolutionResult result, const ConvGeometry& geometry, int64_t samples) {
    return make_convolution({result, geometry}, gpu.context(Precision::bf16, samples, samples))->workspace_bytes() >>
           20;
  };
  // Padded to eight channels, they would take 196 and 256 MiB. Three channels are still copied, as four.
  const ConvGeometry stem = make_conv({3, {1, 224, 224}, 2}, 64, cubic_window(2, 7, 2, 3));
  EXPECT_LT(workspace_mib(ConvolutionResult::output, stem, 256), 120U);
  EXPECT_LT(workspace_mib(ConvolutionResult::weight_gradient, stem, 256), 120U);
  const ConvGeometry volume = make_conv({4, {128, 128, 128}, 3}, 32, cubic_window(3, 3, 1, 1));
  EXPECT_LT(workspace_mib(ConvolutionResult::output, volume, 8), 20U);
}

INSTANTIATE_TEST_SUITE_P(, FullSizes, testing::Values(Precision::fp32, Precision::bf16, Precision::fp16),
                         PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
