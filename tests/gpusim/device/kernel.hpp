#pragma once

#include "tests/gpusim/device/stream.hpp"

namespace gpusim {

/// Copies the arguments, and queues the host-compiled version of the kernel that nvcc calls `mangled_name`. Those
/// versions are in the folder `kernels` beside the simulator's libraries.
void enqueue_kernel(Stream& stream, const char* mangled_name, dim3 grid, dim3 block, void** arguments);

}  // namespace gpusim
