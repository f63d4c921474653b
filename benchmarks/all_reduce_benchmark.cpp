// Sums of a few sizes, on the devices and through the collective that a run of CONFIG would have. It reads no data.
//
// usage: mpirun all_reduce_benchmark [--benchmark_...] CONFIG [SECTION.KEY=VALUE]...

#include <benchmark/benchmark.h>

#include "core/log.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/startup/startup.hpp"

namespace hpctrain {
namespace {

struct Silence final : benchmark::BenchmarkReporter {
  bool ReportContext(const Context& /*context*/) override { return true; }
  void ReportRuns(const std::vector<Run>& /*runs*/) override {}
};

void all_reduce(benchmark::State& state, startup::Hardware* hardware, cluster::MpiGroup* ranks) {
  const size_t bytes = state.range();
  const Memory values = hardware->device->allocate(bytes);
  hardware->device->fill_with_zeros(values.get(), bytes);
  const auto event = hardware->device->make_event();
  const auto sum = [&] {
    hardware->collective->start_all_reduce(std::span(reinterpret_cast<float*>(values.get()), bytes / sizeof(float)));
    hardware->collective->join();
    event->record();
    ranks->monitor().wait_until("a sum", [&] { return event->query(); });
  };
  sum();
  while (state.KeepRunning()) sum();
  state.SetBytesProcessed(state.iterations() * state.range());
}

size_t run_benchmarks(const startup::ConfigSource& config, cluster::MpiGroup& ranks) {
  if (ranks.rank() > 0) log::keep_to_errors();
  if (config.file.empty() || ranks.size() < 2)
    throw Error(ExitCode::usage, "usage: mpirun -np 2 all_reduce_benchmark CONFIG [SECTION.KEY=VALUE]...");
  config::Settings settings = startup::share_configuration(config, ranks).settings;
  settings.data = {};
  cluster::Diagnostics diagnostics;
  startup::Hardware hardware(settings, ranks, diagnostics);
  // A fixed count, since the ranks must agree on it. The plan's buckets are of about 1 and 8 MiB.
  benchmark::RegisterBenchmark("all_reduce", all_reduce, &hardware, &ranks)
      ->Arg(64)
      ->Range(1 << 15, 1 << 24)
      ->Iterations(50)
      ->UseRealTime()
      ->Unit(benchmark::kMicrosecond);
  Silence silence;
  return benchmark::RunSpecifiedBenchmarks(ranks.rank() == 0 ? nullptr : &silence);
}

}  // namespace
}  // namespace hpctrain

int main(int argc, char** argv) try {
  benchmark::Initialize(&argc, argv);
  hpctrain::startup::ConfigSource config;
  if (argc > 1) config = {argv[1], {argv + 2, argv + argc}};
  hpctrain::cluster::MpiSession session;
  hpctrain::cluster::MpiGroup ranks(session.world());
  try {
    return hpctrain::run_benchmarks(config, ranks) > 0 ? 0 : 1;
  } catch (const hpctrain::cluster::FailedElsewhere& failure) {
    return static_cast<int>(failure.code());
  } catch (const std::exception&) {
    return static_cast<int>(ranks.fail(hpctrain::current_fault()));
  }
} catch (const std::exception&) {
  hpctrain::log::error(hpctrain::current_fault());
  return 1;
}
