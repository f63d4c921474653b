#pragma once

#include <mutex>
#include <vector>

#include "core/services.hpp"
#include "models/backends/cuda/device/streams.hpp"

namespace hpctrain::models::cuda {

/// Allocates device and pinned memory. cudaFree and cudaFreeHost synchronise the GPU, which takes for ever while a
/// collective is stuck. So dropping a block, on any thread, only retires it. It is freed before the next allocation or
/// with the allocator, which outlives the collective.
class Allocator {
 public:
  /// Both throw ExitCode::unavailable when memory runs out.
  Memory on_device(size_t bytes);
  Memory pinned(size_t bytes);

  size_t free_device_bytes();

 private:
  void free_retired();

  std::mutex mutex_;
  std::vector<Handle<void*, cudaFree>> retired_on_device_;
  std::vector<Handle<void*, cudaFreeHost>> retired_pinned_;
};

}  // namespace hpctrain::models::cuda
