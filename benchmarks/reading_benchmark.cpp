// Reads the epochs of a configuration's training data as a run would, but with no model. Its targets must be classes,
// or a forecast's. The scripts beside it make the data and compare.

#include <benchmark/benchmark.h>

#include <chrono>
#include <ctime>
#include <fstream>

#include "core/aligned_memory.hpp"
#include "core/log.hpp"
#include "core/single_rank.hpp"
#include "io/config/config.hpp"
#include "io/data/loader.hpp"

namespace hpctrain {
namespace {

struct PlainHost : HostAllocator, ThreadStarter {
  Memory allocate_host(size_t bytes) override { return allocate_aligned(bytes); }
  std::jthread start_thread(std::function<void(std::stop_token)> body) override {
    return std::jthread(std::move(body));
  }
};

/// Of all threads but this one, which only waits.
double readers_cpu_seconds() {
  const auto seconds_on = [](clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  return seconds_on(CLOCK_PROCESS_CPUTIME_ID) - seconds_on(CLOCK_THREAD_CPUTIME_ID);
}

double figure_in(const char* path, std::string_view name) {
  std::ifstream file(path);
  for (std::string word; file >> word && word != name;) continue;
  double figure = 0;
  file >> figure;
  return figure;
}

/// getrusage would count the process that started this one too.
double peak_bytes() { return 1024 * figure_in("/proc/self/status", "VmHWM:"); }
double bytes_read() { return figure_in("/proc/self/io", "rchar:"); }

void read_epochs(const data::Dataset& dataset, const config::Settings& settings) {
  const int64_t batch = settings.train.batch;
  const int64_t steps = ceil_div(dataset.epoch_size(), batch);
  const auto next = [&, step = int64_t{0}]() mutable -> std::optional<data::Request> {
    if (step == settings.train.epochs * steps) return std::nullopt;
    const int64_t first = step % steps * batch;
    return data::Request{step++ / steps, first, std::min(batch, dataset.epoch_size() - first)};
  };
  PlainHost host;
  data::Loader loader(dataset, {settings.data.shuffle, settings.train.seed, batch, 4}, next, host, host);
  for (int64_t step = 0; step < settings.train.epochs * steps; ++step) {
    while (!loader.try_take()) std::this_thread::sleep_for(std::chrono::microseconds(200));
    loader.release_oldest();
  }
}

void loader(benchmark::State& state, const config::Settings& settings) {
  SingleRank ranks;
  const bool is_forecast = settings.data.forecast.has_windows();
  data::Dataset dataset(settings.data, data::Split::train, is_forecast ? TargetKind::values : TargetKind::labels, ranks,
                        {settings.train.batch, static_cast<int>(settings.runtime.threads.value_or(1))});
  Shape output = settings.data.has_patches() || is_forecast ? dataset.item_format().shape : Shape{};
  output.channels = dataset.infer_outputs(ranks, is_forecast);
  dataset.match_targets(output, ranks);
  if (settings.data.has_patches()) dataset.cache_if_small(ranks);
  const double cpu_before = readers_cpu_seconds(), read_before = bytes_read();
  while (state.KeepRunning()) read_epochs(dataset, settings);
  const int64_t bytes = settings.train.epochs * dataset.epoch_size() * dataset.item_format().sample_bytes();
  state.SetBytesProcessed(bytes);
  state.counters["bytes"] = static_cast<double>(bytes);
  state.counters["cpu_seconds"] = readers_cpu_seconds() - cpu_before;
  state.counters["peak_bytes"] = peak_bytes();
  state.counters["bytes_read"] = bytes_read() - read_before;
  state.counters["samples"] = static_cast<double>(settings.train.epochs * dataset.epoch_size());
}

}  // namespace
}  // namespace hpctrain

int main(int count, char** words) try {
  benchmark::Initialize(&count, words);
  if (count < 2)
    throw hpctrain::Error(hpctrain::ExitCode::usage, "usage: reading_benchmark CONFIG [SECTION.KEY=VALUE]...");
  benchmark::RegisterBenchmark("loader", hpctrain::loader,
                               hpctrain::config::read_settings(words[1], {words + 2, words + count}))
      ->Iterations(1)
      ->UseRealTime()
      ->Unit(benchmark::kMillisecond);
  benchmark::RunSpecifiedBenchmarks();
  return 0;
} catch (const hpctrain::Error& fault) {
  hpctrain::log::error(fault);
  return static_cast<int>(fault.code());
}
