// The calls of the driver's own interface that tell a MIG slice from its card, and those with which the real cuDNN
// loads what it has compiled. None makes a context.
#include <cuda.h>

#include <cstring>

#include "tests/gpusim/device/context.hpp"
#include "tests/gpusim/device/library_handle.hpp"
#include "tests/gpusim/device/machine.hpp"

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  const cudaError_t error = gpusim::check_ordinal(ordinal);
  if (error == cudaErrorInvalidDevice) return CUDA_ERROR_INVALID_DEVICE;
  if (error != cudaSuccess) return CUDA_ERROR_NOT_INITIALIZED;
  *device = ordinal;
  return CUDA_SUCCESS;
}

extern "C" CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice dev) {
  if (const CUresult error = cuDeviceGet(&dev, dev)) return error;
  std::memcpy(uuid->bytes, gpusim::machine().gpus[gpusim::ordinals()[dev]].uuid.data(), sizeof uuid->bytes);
  return CUDA_SUCCESS;
}

// These kernels are never launched, so any handle will do that is not null.
CUresult cuLibraryLoadData(CUlibrary* library, const void* /*code*/, CUjit_option* /*jitOptions*/,
                           void** /*jitOptionsValues*/, unsigned /*numJitOptions*/, CUlibraryOption* /*libraryOptions*/,
                           void** /*libraryOptionValues*/, unsigned /*numLibraryOptions*/) {
  if (!gpusim::loads_compiled_kernels()) return CUDA_ERROR_STUB_LIBRARY;
  static char loaded = 0;
  *library = reinterpret_cast<CUlibrary>(&loaded);
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* pKernel, CUlibrary library, const char* /*name*/) {
  if (library == nullptr) return CUDA_ERROR_STUB_LIBRARY;
  *pKernel = reinterpret_cast<CUkernel>(library);
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary /*library*/) { return CUDA_SUCCESS; }

// Callers print these texts without looking at the status.
CUresult cuGetErrorName(CUresult /*error*/, const char** pStr) {
  *pStr = "CUDA_ERROR_STUB_LIBRARY";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** pStr) {
  *pStr = "CUDA driver is a stub library";
  return CUDA_SUCCESS;
}
