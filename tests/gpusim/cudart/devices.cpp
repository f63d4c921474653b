#include <cstdio>
#include <cstring>

#include "tests/gpusim/cudart/entry.hpp"
#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/stream.hpp"
#include "tests/gpusim/device/violation.hpp"

using gpusim::check_ordinal;
using gpusim::Context;
using gpusim::injected_error;
using gpusim::remember;
using gpusim::with_context;

namespace {

const gpusim::Gpu& gpu_at(int ordinal) { return gpusim::machine().gpus[gpusim::ordinals()[ordinal]]; }

cudaDeviceProp properties_of(const gpusim::Gpu& gpu) {
  cudaDeviceProp p{};
  std::snprintf(p.name, sizeof p.name, "%s", gpu.name.c_str());
  // The driver's legacy cuDeviceGetUuid fills this in, and only its second version is documented to know of slices.
  std::memcpy(p.uuid.bytes, gpu.card_uuid.data(), sizeof p.uuid.bytes);
  p.major = gpu.major;
  p.minor = gpu.minor;
  p.multiProcessorCount = gpu.multiprocessors;
  p.totalGlobalMem = gpu.memory;
  p.pciBusID = gpu.pci_bus;
  p.warpSize = 32;
  p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = 1024;
  p.maxThreadsDim[2] = 64;
  p.maxGridSize[0] = 2147483647;
  p.maxGridSize[1] = p.maxGridSize[2] = 65535;
  p.maxThreadsPerMultiProcessor = 2048;
  p.maxBlocksPerMultiProcessor = 32;
  p.regsPerBlock = p.regsPerMultiprocessor = 65536;
  p.sharedMemPerBlock = 49152;
  p.sharedMemPerBlockOptin = 232448;
  p.l2CacheSize = 52428800;
  p.unifiedAddressing = p.canMapHostMemory = p.concurrentKernels = p.streamPrioritiesSupported = 1;
  return p;
}

cudaComputeMode compute_mode_of(const gpusim::Gpu& gpu) {
  if (gpu.prohibited) return cudaComputeModeProhibited;
  return gpu.exclusive ? cudaComputeModeExclusiveProcess : cudaComputeModeDefault;
}

}  // namespace

cudaError_t cudaRuntimeGetVersion(int* runtimeVersion) {
  *runtimeVersion = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* driverVersion) {
  *driverVersion = gpusim::machine().has_driver ? gpusim::machine().driver_cuda_version.value_or(CUDART_VERSION) : 0;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (const cudaError_t error = injected_error(__func__)) return error;
  // As with no driver, a failure leaves the count unwritten.
  if (const cudaError_t error = check_ordinal(0)) return remember(error);
  *count = gpusim::ordinals().size();
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  if (const cudaError_t error = check_ordinal(device)) return remember(error);
  *prop = properties_of(gpu_at(device));
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  if (const cudaError_t error = check_ordinal(device)) return remember(error);
  if (attr != cudaDevAttrComputeMode) gpusim::violation("cudaDeviceGetAttribute: attribute %d is not modelled", attr);
  *value = compute_mode_of(gpu_at(device));
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  if (const cudaError_t error = check_ordinal(0)) return remember(error);
  *device = gpusim::current_ordinal();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (const cudaError_t error = injected_error(__func__)) return error;
  const auto lock = gpusim::lock_device();
  return remember(gpusim::select_device(device));
}

cudaError_t cudaDeviceSynchronize() {
  return with_context(__func__, [](const Context& context) {
    if (const cudaError_t error = gpusim::Capture::check_device_wait()) return error;
    gpusim::wait_for_all(context);
    return cudaSuccess;
  });
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return with_context(__func__, [&](const Context& context) {
    *free = gpusim::free_memory(context.gpu);
    *total = gpu_at(context.ordinal).memory;
    return cudaSuccess;
  });
}
