#pragma once

#include "tests/gpusim/device/stream.hpp"

namespace gpusim {

/// Copies the arguments, and queues the host-compiled twin of the kernel that nvcc calls `mangled_name`.
/// The twins are in the libraries of the folder `kernels` beside the stand-ins.
void enqueue_kernel(Stream& stream, const char* mangled_name, dim3 grid, dim3 block, void** arguments);

}  // namespace gpusim
