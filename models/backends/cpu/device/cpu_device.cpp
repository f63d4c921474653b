#include "models/backends/cpu/device/cpu_device.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <fstream>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "models/backends/cpu/device/host_memory.hpp"
#include "models/backends/cpu/device/vectors.hpp"
#include "models/backends/cpu/ops/operators.hpp"
#include "models/backends/fusions.hpp"
#include "models/ops/registry.hpp"

namespace hpctrain::models::cpu {
namespace {

class PassedEvent final : public Event {
 public:
  void record() override {}
  bool query() override { return true; }
};

class InPlaceFeeder final : public Feeder {
 public:
  const std::byte* feed(std::span<const std::byte> batch) override { return batch.data(); }
};

std::string processor_name() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("model name")) return std::string(trim(line.substr(line.find(':') + 1)));
  }
  return "CPU";
}

class CpuDevice final : public Device {
 public:
  CpuDevice(int threads, int ranks_on_host)
      : threads_(threads), memory_budget_(std::min(available_host_memory("/") / ranks_on_host, free_address_space())) {
    // oneDNN divides its work among the threads when a primitive is made, and counts on getting them all.
    omp_set_dynamic(0);
    omp_set_num_threads(threads);
  }

  std::string name() const override { return processor_name(); }
  bool has_fast_bf16() const override { return has_bf16_instructions(); }
  bool supports(Precision precision) const override { return precision != Precision::fp16; }

  /// This counts down from the start, as the kernel sees no page until it is used and the other ranks allocate
  /// meanwhile.
  size_t free_memory() const override { return memory_budget_ - std::min(memory_budget_, allocated_.load()); }

  /// The size is generous: passes that fit the caches were no faster, and each pass reads all weights and gradients.
  std::optional<size_t> preferred_pass_bytes() const override { return threads_ * (size_t{128} << 20); }

  Memory allocate(size_t bytes) override {
    if (bytes > free_memory()) {
      throw Error(ExitCode::unavailable,
                  "this rank needs " + format_bytes(bytes) + " of memory but has " + format_bytes(free_memory()),
                  "Ask the scheduler for more memory, run fewer ranks on each host, or lower train.micro_batch.");
    }
    Memory pages = allocate_pages(bytes);
    Memory::deleter_type deleter = [this, bytes, release = pages.get_deleter()](std::byte* block) {
      release(block);
      allocated_ -= bytes;
    };
    allocated_ += bytes;
    return {pages.release(), std::move(deleter)};
  }

  Memory allocate_host(size_t bytes) override { return allocate_pages(bytes); }
  std::jthread start_thread(std::function<void(std::stop_token)> body) override {
    return std::jthread(std::move(body));
  }

  void fill_with_zeros(std::byte* memory, size_t bytes) override { std::fill_n(memory, bytes, std::byte{}); }
  void upload(std::byte* to, const std::byte* from, size_t bytes) override { std::copy_n(from, bytes, to); }
  void download(std::byte* to, const std::byte* from, size_t bytes) override { std::copy_n(from, bytes, to); }

  passes::Fusions fusions() const override { return cpu::fusions(); }
  std::unique_ptr<Operator> make_operator(const Step& step, const OperatorOptions& options) override {
    return std::visit([&](const auto& kind) { return cpu::make_operator(kind, options); }, step);
  }
  std::unique_ptr<Event> make_event() override { return std::make_unique<PassedEvent>(); }
  std::unique_ptr<Feeder> make_feeder(size_t /*largest_batch_bytes*/) override {
    return std::make_unique<InPlaceFeeder>();
  }

 private:
  int threads_;
  size_t memory_budget_;
  std::atomic<size_t> allocated_ = 0;
};

}  // namespace

std::unique_ptr<Device> make_device(int threads, int ranks_on_host) {
  return std::make_unique<CpuDevice>(threads, ranks_on_host);
}

}  // namespace hpctrain::models::cpu
