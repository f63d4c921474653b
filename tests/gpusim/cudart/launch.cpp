// The calls that start with two underscores are those of nvcc's generated host code (crt/host_runtime.h).
#include <map>
#include <vector>

#include "tests/gpusim/cudart/entry.hpp"
#include "tests/gpusim/device/kernel.hpp"
#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace {

/// The mangled name of each kernel, by the address of its host stub.
auto& kernel_names = *new std::map<const void*, const char*>;

struct LaunchConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::vector<LaunchConfiguration> pushed_configurations;

bool within_limits(dim3 grid, dim3 block) {
  const auto in_range = [](std::uint64_t value, unsigned most) { return value >= 1 && value <= most; };
  return in_range(grid.x, 2147483647) && in_range(grid.y, 65535) && in_range(grid.z, 65535) && in_range(block.z, 64) &&
         in_range(std::uint64_t{block.x} * block.y * block.z, 1024);
}

}  // namespace

cudaError_t cudaLaunchKernel(const void* func, dim3 gridDim, dim3 blockDim, void** args, size_t sharedMem,
                             cudaStream_t stream) {
  return gpusim::with_context(__func__, [&](gpusim::Context& context) {
    const auto name = kernel_names.find(func);
    if (name == kernel_names.end()) return cudaErrorInvalidDeviceFunction;
    if (gpusim::machine().gpus[context.gpu].no_code) return cudaErrorNoKernelImageForDevice;
    gpusim::Stream& found = gpusim::find_stream(context, stream, "cudaLaunchKernel");
    if (const cudaError_t error = gpusim::Capture::check_usable(found)) return error;
    if (found.context != &context) return cudaErrorInvalidResourceHandle;
    if (!within_limits(gridDim, blockDim)) return cudaErrorInvalidConfiguration;
    if (sharedMem != 0) gpusim::violation("dynamic shared memory is not modelled, and %s asks for it", name->second);
    gpusim::enqueue_kernel(found, name->second, gridDim, blockDim, args);
    return cudaSuccess;
  });
}

extern "C" {

void** __cudaRegisterFatBinary(void* binary) { return static_cast<void**>(binary); }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

// The host-compiled kernels have their own copies of constants, such as those of the standard library's headers.
void __cudaRegisterVar(void**, char*, char*, const char*, int, size_t, int, int) {}

void __cudaRegisterFunction(void**, const char* stub, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  const auto lock = gpusim::lock_device();
  kernel_names[stub] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  pushed_configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, void* stream) {
  const LaunchConfiguration last = pushed_configurations.back();
  pushed_configurations.pop_back();
  *grid = last.grid;
  *block = last.block;
  *shared_bytes = last.shared_bytes;
  *static_cast<cudaStream_t*>(stream) = last.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** kernel, const void* stub) {
  *kernel = stub;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                               cudaStream_t stream) {
  return cudaLaunchKernel(kernel, grid, block, arguments, shared_bytes, stream);
}

}  // extern "C"
