#pragma once

#include <functional>
#include <thread>
#include <utility>

#include "core/aligned_memory.hpp"
#include "core/services.hpp"

namespace hpctrain::support {

/// Ordinary memory and threads, in place of a device's.
class PlainHost : public HostAllocator, public ThreadStarter {
 public:
  Memory allocate_host(size_t bytes) override {
    ++allocations;
    return allocate_aligned(bytes);
  }
  std::jthread start_thread(std::function<void(std::stop_token)> body) override {
    return std::jthread(std::move(body));
  }

  int allocations = 0;
};

}  // namespace hpctrain::support
