#include "models/backends/cuda/device/allocator.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace hpctrain::models::cuda {
namespace {

bool ran_out_of_memory(cudaError_t status) {
  if (status != cudaErrorMemoryAllocation) return false;
  cudaGetLastError();  // This clears the error, which the next library would take for its own.
  return true;
}

}  // namespace

Memory Allocator::on_device(size_t bytes) {
  free_retired();
  void* block = nullptr;
  const cudaError_t status = cudaMalloc(&block, std::max<size_t>(bytes, 1));
  if (ran_out_of_memory(status)) {
    const size_t free = free_device_bytes();
    if (bytes <= free) blame_address_space_limit(fmt::format("cudaMalloc of {}", format_bytes(bytes)));
    throw Error(ExitCode::unavailable,
                fmt::format("the GPU has no room for {}: {} is free", format_bytes(bytes), format_bytes(free)),
                "Lower train.micro_batch, and check with nvidia-smi that nothing else is using the GPU.");
  }
  check(status, "cudaMalloc");
  return {static_cast<std::byte*>(block), [this](std::byte* dropped) {
            const std::lock_guard lock(mutex_);
            retired_on_device_.emplace_back(dropped);
          }};
}

Memory Allocator::pinned(size_t bytes) {
  free_retired();
  void* block = nullptr;
  const cudaError_t status = cudaHostAlloc(&block, std::max<size_t>(bytes, 1), cudaHostAllocDefault);
  if (ran_out_of_memory(status)) {
    blame_address_space_limit(fmt::format("cudaHostAlloc of {}", format_bytes(bytes)));
    throw Error(ExitCode::unavailable, fmt::format("cannot pin {} of host memory for the GPU", format_bytes(bytes)),
                "Ask the scheduler for more memory, or lower train.batch.");
  }
  check(status, "cudaHostAlloc");
  return {static_cast<std::byte*>(block), [this](std::byte* dropped) {
            const std::lock_guard lock(mutex_);
            retired_pinned_.emplace_back(dropped);
          }};
}

size_t Allocator::free_device_bytes() {
  free_retired();
  size_t free = 0;
  size_t total = 0;
  HPCTRAIN_CUDA_CHECK(cudaMemGetInfo(&free, &total));
  return free;
}

void Allocator::free_retired() {
  const std::lock_guard lock(mutex_);
  retired_on_device_.clear();
  retired_pinned_.clear();
}

}  // namespace hpctrain::models::cuda
