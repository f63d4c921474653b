// A sweep makes one Engine after another on the same device.
#include "models/engine.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/error.hpp"
#include "models/weights/tensors.hpp"
#include "tests/models/graph_of.hpp"
#include "tests/models/operators/engine_support.hpp"

namespace hpctrain::models::test {
namespace {

struct EngineTrial {
  std::string layers;
  Precision precision;
  int64_t samples;
  float lr = 0.01F;
  std::optional<MicroBatchShare> share;

  /// The weights, running statistics and moments after two steps.
  Values run() const {
    const InputFormat input{ElementType::float32, image, image.elements(), {80, 10, 1}, {0, 80, 160}};
    const Task task{.graph = graph_of(layers),
                    .training_input = input,
                    .inference_input = input,
                    .transform = {.scale = 1, .mean = {0}, .std = {1}},
                    .optimizer = {.kind = OptimizerKind::lamb, .beta1 = 0.9, .beta2 = 0.99, .eps = 1e-6},
                    .precision = precision};
    YieldingWaiter waiter;
    Engine engine(task, CompiledPlan(task, {2, {samples}, {}, share ? share->parts : 0}, true, device()), device(),
                  waiter);
    const Plan& plan = engine.plan();
    const auto tensors = initial_tensors(plan.tensors.specs(), 1);
    for (size_t index = 0; index < tensors.size(); ++index)
      engine.load(tensors[index].values, plan.tensors.offset(index));
    upload_now(engine.address(plan.state.rates), std::vector{UpdateRates{lr}});

    const DeviceBatch batch(samples, Draw(1).normal(samples * image.elements()), std::vector<int32_t>(samples, 1));
    for (int step = 0; step < 2; ++step) {
      const auto nothing = [](auto /*table or step*/) {};
      if (share)
        engine.train_shared(batch.pass, *share, nothing, nothing);
      else
        engine.train(batch.pass, nothing);
      engine.update();
    }

    const std::vector<float> saved = download_now<float>(engine, plan.state.saved);
    return {saved.begin(), saved.end()};
  }
};

class Engines : public PrecisionTest {};

TEST_P(Engines, LeaveNothingOnTheDeviceForTheNext) {
  const std::string layers = "a: conv 5; b: batchnorm; c: relu; d: maxpool; e: conv 7 padding=1; f: gelu; g: linear 3";
  const auto all_finite = [](const Values& values) {
    return std::ranges::all_of(values, [](double value) { return std::isfinite(value); });
  };
  const EngineTrial trial{layers, GetParam(), 4};
  const Values first = trial.run();
  EXPECT_TRUE(all_finite(first));

  EXPECT_FALSE(all_finite(EngineTrial{layers, GetParam(), 4, NAN}.run()));
  EngineTrial{"a: conv 5; b: linear 2", Precision::tf32, 3}.run();
  const size_t free = device().free_memory();
  EXPECT_THROW((EngineTrial{"a: upsample 256; b: global_avgpool; c: linear 2", GetParam(), 1 << 20}.run()), Error);

  EXPECT_TRUE(is_exactly(trial.run(), first));
  EXPECT_EQ(device().free_memory(), free);
}

// One GPU cannot hold two ranks, so only this runs the kernels of a shared norm on a single real one.
TEST_P(Engines, TrainTheOnlyPartOfAMicroBatchAsTheWholeOfIt) {
  EngineTrial trial{"a: conv 8; b: batchnorm; c: relu; d: maxpool; e: conv 7 padding=1; f: batchnorm; g: linear 3",
                    GetParam(), 2};
  const Values whole = trial.run();
  trial.share = {
      .micro_batches = 2, .parts = 3, .micro_batch = 1, .part = 2, .first_part = 2, .end_part = 3, .samples = 2};
  EXPECT_TRUE(is_exactly(trial.run(), whole));
}

INSTANTIATE_TEST_SUITE_P(, Engines, testing::Values(Precision::fp32, Precision::bf16), PrecisionTest::name_of);

}  // namespace
}  // namespace hpctrain::models::test
