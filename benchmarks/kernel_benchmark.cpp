// Each operator at the workloads' shapes, on one CPU thread or the first GPU, with the inputs that a pass gives it.
// It repeats in place, so its caches are warmer than under --profile.
//
// usage: kernel_benchmark [--benchmark_filter=resnet18/bf16/backward ...] [cpu | cuda]

#include <benchmark/benchmark.h>
#include <fmt/core.h>

#include <random>

#include "benchmarks/workloads.hpp"
#include "core/log.hpp"
#include "io/config/config.hpp"
#include "models/backends/cpu/device/cpu_device.hpp"
#include "models/backends/cuda/device/cuda_device.hpp"
#include "models/engine.hpp"
#include "models/ops/step.hpp"
#include "models/passes/pipeline.hpp"
#include "models/plan/program.hpp"

namespace hpctrain {
namespace {

struct Spinner final : Waiter {
  void wait_until(std::string_view /*what*/, const std::function<bool()>& done) override {
    while (!done()) continue;
  }
};

void drain(models::Event& event) {
  event.record();
  while (!event.query()) continue;
}

class Repeated final : public models::Operator {
 public:
  Repeated(models::Operator& inner, models::Event& event, benchmark::State& state)
      : inner_(inner), event_(event), state_(state) {}

  void run(const models::Pass& pass, const models::Addresses& buffers, std::byte* workspace) override {
    inner_.run(pass, buffers, workspace);
    drain(event_);
    while (state_.KeepRunning()) {
      inner_.run(pass, buffers, workspace);
      if (state_.iterations() == state_.max_iterations) drain(event_);
    }
  }

 private:
  models::Operator& inner_;
  models::Event& event_;
  benchmark::State& state_;
};

/// A model with its starting weights, and a batch of noise whose targets are zero.
class Rig {
 public:
  Rig(const RankWorkload& workload, const models::Task& task, models::Device& device)
      : engine_(task, models::CompiledPlan(task, {workload.samples, {workload.samples}, {}}, true, device), device,
                waiter_),
        event_(device.make_event()) {
    load_noise(engine_);

    const auto layout = std::make_shared<BatchLayout>(supervised_batch(
        task.training_input.sample_bytes(), target_bytes(task.loss.target_kind(), task.graph.output_shape())));
    const size_t input_bytes = layout->offset(field::target, workload.samples);
    const size_t bytes = layout->bytes(workload.samples);
    const Memory noise = device.allocate_host(input_bytes);
    std::minstd_rand random;
    visit_element_type(workload.type, [&]<typename T>(std::type_identity<T>) {
      std::generate_n(reinterpret_cast<T*>(noise.get()), input_bytes / sizeof(T),
                      [&] { return static_cast<T>(static_cast<float>(random() % 128)); });
    });
    batch_ = device.allocate(bytes);
    device.fill_with_zeros(batch_.get(), bytes);
    device.upload(batch_.get(), noise.get(), input_bytes);
    drain(*event_);
    pass_ = {workload.samples, batch_.get(), layout};
  }

  /// The learning rate is zero, so the weights stay as they are.
  void measure(models::Operators models::CompiledPlan::*operators, size_t index, benchmark::State& state) {
    std::unique_ptr<models::Operator>& place = (engine_.compiled().*operators)[index];
    std::unique_ptr<models::Operator> own = std::move(place);
    place = std::make_unique<Repeated>(*own, *event_, state);
    engine_.train(pass_, [](size_t) {});
    engine_.update();
    drain(*event_);
    place = std::move(own);
  }

 private:
  Spinner waiter_;
  models::Engine engine_;
  std::unique_ptr<models::Event> event_;
  Memory batch_;
  models::Pass pass_;
};

/// It keeps one rig at a time, made when a benchmark first needs it.
class Suite {
 public:
  explicit Suite(std::unique_ptr<models::Device> device) : device_(std::move(device)) {}

  void add(const RankWorkload& workload, Precision precision) {
    const auto task = std::make_shared<const models::Task>(workload.task(precision));
    const models::Plan plan = models::make_plan(*task, device_->fusions(), workload.samples, workload.samples);
    const auto add_steps = [&](const models::Program& program, models::Operators models::CompiledPlan::*operators) {
      for (size_t index = 0; index < program.size(); ++index) {
        const models::StepName step = program.name_step(index, task->graph);
        const models::Cost cost = models::cost_of(program.step(index), workload.samples, precision);
        const auto run = [=, this](benchmark::State& state) {
          rig_for(workload, *task).measure(operators, index, state);
          state.counters["FLOP"] = {cost.flops, benchmark::Counter::kIsIterationInvariantRate};
          state.counters["bytes"] = {cost.bytes, benchmark::Counter::kIsIterationInvariantRate};
        };
        const std::string name = fmt::format("{}/{}/{}/{}{}{}", workload.model, config::to_string(precision),
                                             step.phase, step.layer, step.layer.empty() ? "" : "/", step.kind);
        benchmark::RegisterBenchmark(name.c_str(), run)->UseRealTime()->Unit(benchmark::kMicrosecond);
      }
    };
    add_steps(plan.training, &models::CompiledPlan::training);
    add_steps(plan.update, &models::CompiledPlan::update);
  }

 private:
  Rig& rig_for(const RankWorkload& workload, const models::Task& task) {
    if (std::exchange(rigged_, &task) != &task) rig_.emplace(workload, task, *device_);
    return *rig_;
  }

  std::unique_ptr<models::Device> device_;
  const models::Task* rigged_ = nullptr;
  std::optional<Rig> rig_;
};

std::unique_ptr<models::Device> device_called(std::string_view name) {
  if constexpr (HPCTRAIN_HAS_CPU) {
    if (name == "cpu") return models::cpu::make_device(1, 1);
  }
  if constexpr (HPCTRAIN_HAS_CUDA) {
    if (name == "cuda") return models::cuda::make_device(0);
  }
  throw Error(ExitCode::usage, fmt::format("'{}' is not a back end of this build", name), "Name cpu or cuda.");
}

size_t run_benchmarks(std::string_view device) {
  Suite suite(device_called(device));
  for (const RankWorkload& workload : device == "cpu" ? std::span<const RankWorkload>(cpu_workloads) : gpu_workloads) {
    for (const Precision precision : {Precision::bf16, Precision::fp32}) suite.add(workload, precision);
  }
  return benchmark::RunSpecifiedBenchmarks();
}

}  // namespace
}  // namespace hpctrain

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  return hpctrain::run_benchmarks(argc > 1 ? argv[1] : "cpu") > 0 ? 0 : 1;
} catch (const std::exception&) {
  hpctrain::log::error(hpctrain::current_fault());
  return 1;
}
