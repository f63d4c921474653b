// What the guards of each step cost beside the step: the convnet at 64 samples a rank, on the CPU, in turns.
// Run it alone or under mpirun.

#include <benchmark/benchmark.h>

#include "benchmarks/workloads.hpp"
#include "core/log.hpp"
#include "models/backends/cpu/device/cpu_device.hpp"
#include "models/engine.hpp"
#include "runtime/cluster/signals.hpp"
#include "runtime/collectives/mpi_collective.hpp"
#include "runtime/train/time_budget.hpp"

namespace hpctrain {
namespace {

constexpr RankWorkload convnet = cpu_workloads[0];
constexpr int64_t samples = convnet.samples;

template <typename Work>
cluster::Seconds time_of(Work work) {
  const auto start = cluster::Clock::now();
  work();
  return cluster::time_since(start);
}

void guards_beside_a_step(benchmark::State& state, cluster::MpiGroup* ranks) {
  const auto device = models::cpu::make_device(1, ranks->size());
  const auto collective = collectives::make_mpi_collective(*ranks);
  const models::Task task = convnet.task(device->has_fast_bf16() ? Precision::bf16 : Precision::fp32);
  models::Engine engine(task, models::CompiledPlan(task, {16, {samples}, {}}, true, *device), *device,
                        ranks->monitor());
  const models::Plan& plan = engine.plan();
  load_noise(engine);

  // The search for values that are not finite is the update's first step.
  const auto clip_and_check = device->make_operator(plan.update.step(0), {task.precision, true, 1, {1}});
  const Memory workspace = device->allocate(clip_and_check->workspace_bytes() + 1);
  models::Addresses addresses;
  for (const models::Allocation& buffer : plan.update.buffers) addresses.add(engine.address({buffer.offset}));

  const auto layout =
      std::make_shared<BatchLayout>(supervised_batch(task.training_input.sample_bytes(), sizeof(int32_t)));
  // The images come first, and the labels stay zero.
  std::vector<float> batch(layout->bytes(samples) / sizeof(float));
  for (int64_t index = 0; index < samples * convnet.input.elements(); ++index)
    batch[index] = static_cast<float>(index * index % 251);
  const train::TimeBudget budget(cluster::Seconds(3600), 0);
  cluster::Seconds step{};
  cluster::Seconds guards{};
  while (state.KeepRunning()) {
    step += time_of([&] { engine.train({samples, std::as_bytes(std::span(batch)).data(), layout}, [](size_t) {}); });
    // In training the step statistics travel during the backward pass, so waiting for the slower rank is no cost of the
    // guards.
    ranks->barrier();
    guards += time_of([&] {
      benchmark::DoNotOptimize(cluster::stop_signalled() || budget.is_nearly_spent(step));
      for (size_t index = 0; index < plan.training.size(); ++index) ranks->note_progress();
      collective->start_all_reduce(engine.view<double>(plan.state.step_statistics));
      collective->join();
      clip_and_check->run({}, addresses, workspace.get());
    });
    step += time_of([&] { engine.update(); });
    device->fill_with_zeros(engine.address(plan.state.step_statistics), sizeof(models::StepStatistics));
  }
  state.counters["guards_percent"] = 100 * guards / step;
}

}  // namespace
}  // namespace hpctrain

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  const hpctrain::cluster::MpiSession session;
  hpctrain::cluster::MpiGroup ranks(session.world());
  // A fixed count, since the ranks must agree on it.
  benchmark::RegisterBenchmark("guards_beside_a_step", hpctrain::guards_beside_a_step, &ranks)
      ->Iterations(200)
      ->Unit(benchmark::kMillisecond);
  benchmark::RunSpecifiedBenchmarks();
} catch (const std::exception& fault) {
  hpctrain::log::error({hpctrain::ExitCode::failure, fault.what()});
  return 1;
}
