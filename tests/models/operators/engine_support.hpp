#pragma once

#include <thread>

#include "models/engine.hpp"
#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {

struct YieldingWaiter final : Waiter {
  void wait_until(std::string_view /*what*/, const std::function<bool()>& done) override {
    while (!done()) std::this_thread::yield();
  }
};

template <typename T>
void upload_now(std::byte* to, const std::vector<T>& values) {
  const Memory staging = device().allocate_host(values.size() * sizeof(T));
  std::memcpy(staging.get(), values.data(), values.size() * sizeof(T));
  device().upload(to, staging.get(), values.size() * sizeof(T));
  finish_work();
}

template <typename T>
std::vector<T> download_now(const Engine& engine, const Region& region) {
  const Memory staging = device().allocate_host(region.bytes);
  device().download(staging.get(), engine.address(region), region.bytes);
  finish_work();
  const auto* values = reinterpret_cast<const T*>(staging.get());
  return {values, values + region.bytes / sizeof(T)};
}

/// Float samples and their targets on the device.
struct DeviceBatch {
  template <typename Target>
  DeviceBatch(int64_t samples, const Values& inputs, const std::vector<Target>& targets) {
    const auto layout = std::make_shared<BatchLayout>(
        supervised_batch(inputs.size() / samples * sizeof(float), targets.size() / samples * sizeof(Target)));
    memory = device().allocate(layout->bytes(samples));
    device().fill_with_zeros(memory.get(), layout->bytes(samples));
    upload_now(memory.get() + layout->offset(field::input, samples), std::vector<float>(inputs.begin(), inputs.end()));
    upload_now(memory.get() + layout->offset(field::target, samples), targets);
    pass = {samples, memory.get(), layout};
  }

  Memory memory;
  Pass pass;
};

}  // namespace hpctrain::models::test
