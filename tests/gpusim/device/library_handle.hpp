#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "tests/gpusim/device/stream.hpp"

namespace gpusim {

/// What cuDNN's and cuBLAS's handles share: each belongs to the device that was current when it was made.
struct LibraryHandle {
  Context* context;
  cudaStream_t stream = nullptr;

  /// It is a violation if the calling thread or the stream is on another device.
  Stream& stream_for(const char* call) const;
};

/// Memory that a library call uses.
struct Operand {
  const char* name;
  void* data;
  std::size_t bytes;
};

/// It is a violation unless the GPU reaches every operand, and no input or workspace overlaps what is written. Results
/// may interleave. When it runs, the work overwrites the start of its workspace.
void enqueue_library_call(const LibraryHandle& handle, const char* call, std::vector<Operand> inputs,
                          const std::vector<Operand>& results, const Operand& workspace, std::function<void()> compute);

/// Whether the driver pretends to load the kernels that the real cuDNN compiles as it plans. Fused graphs have no other
/// engines. Convolutions do without, which keeps their plans quick.
bool& loads_compiled_kernels();

}  // namespace gpusim
