#pragma once

#include <vector_types.h>

#include <cstdint>

namespace gpusim {

/// The built-in variables of the thread that is running.
struct Position {
  uint3 thread;
  uint3 block;
  dim3 block_size;
  dim3 grid_size;
  int lane;
};
extern Position position;

/// A kernel with its arguments.
struct KernelCall {
  const char* name;
  void (*invoke)(void* kernel, void** arguments);
  void* kernel;
  void** arguments;
};

/// Runs every thread of the block at `position`, each as far as it can go before the next starts.
void run_block(const KernelCall& call, bool reverse);

/// For kernel threads.
void sync_block();

/// For kernel threads: waits for the lanes in `mask`, and returns the value that lane `source` brought.
std::uint64_t exchange_in_warp(unsigned mask, std::uint64_t value, int source);

}  // namespace gpusim
