#include "models/backends/cuda/device/gpu.hpp"

#include <cuda.h>
#include <dlfcn.h>
#include <fmt/core.h>

#include <cstring>
#include <optional>

#include "models/backends/cuda/device/cuda_device.hpp"
#include "models/backends/cuda/kernels/arrays.hpp"

namespace hpctrain::models::cuda {
namespace {

/// Only this call is documented to give a MIG slice its own UUID, and the runtime does not offer it. The driver is
/// looked up and not linked, so that the program starts without one. The runtime has already started it.
std::optional<CUuuid> uuid_from_driver(int ordinal) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) return std::nullopt;
  const auto get_device = reinterpret_cast<CUresult (*)(CUdevice*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto get_uuid = reinterpret_cast<CUresult (*)(CUuuid*, CUdevice)>(dlsym(driver, "cuDeviceGetUuid_v2"));
  CUdevice device = 0;
  CUuuid uuid{};
  if (get_device == nullptr || get_uuid == nullptr || get_device(&device, ordinal) != CUDA_SUCCESS ||
      get_uuid(&uuid, device) != CUDA_SUCCESS) {
    return std::nullopt;
  }
  return uuid;
}

std::string format_uuid(int ordinal, const cudaDeviceProp& properties) {
  const CUuuid uuid = uuid_from_driver(ordinal).value_or(properties.uuid);
  // A MIG slice has a UUID other than its card's, and a name such as "NVIDIA H100 80GB HBM3 MIG 1g.10gb".
  const bool slice = std::memcmp(uuid.bytes, properties.uuid.bytes, sizeof uuid.bytes) != 0 ||
                     std::string_view(properties.name).find(" MIG ") != std::string_view::npos;
  std::string text = slice ? "MIG" : "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

std::string title_of(const Gpu& gpu) {
  return fmt::format("{} ({}, compute capability {}.{})", gpu.name, gpu.uuid, gpu.major, gpu.minor);
}

Error refusal(const Gpu& gpu, cudaError_t status) {
  int mode = cudaComputeModeDefault;
  cudaDeviceGetAttribute(&mode, cudaDevAttrComputeMode, gpu.ordinal);
  const auto refused = [&](std::string_view why, const char* advice) {
    return Error(ExitCode::unavailable,
                 fmt::format("{} {}: cudaSetDevice failed: {}", title_of(gpu), why, describe(status)), advice);
  };
  if (mode == cudaComputeModeProhibited) {
    return refused("is in prohibited mode",
                   "Leave it out of CUDA_VISIBLE_DEVICES, or ask an administrator to run nvidia-smi -c DEFAULT.");
  }
  const char* const find_another =
      "See who is using it with nvidia-smi. Ask the scheduler for a GPU of your own, or name an idle one in "
      "CUDA_VISIBLE_DEVICES.";
  if (status == cudaErrorMemoryAllocation) {
    blame_address_space_limit("cudaSetDevice");
    return refused("is too full to start on", find_another);
  }
  if (status == cudaErrorDevicesUnavailable) {
    return refused(
        mode == cudaComputeModeExclusiveProcess ? "is in exclusive mode and held by another process" : "is busy",
        find_another);
  }
  return refused("cannot be used", "Check the card with nvidia-smi, and leave it out of the job if it is faulty.");
}

}  // namespace

Visibility visible_gpus() {
  int count = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    if (status == cudaErrorMemoryAllocation) blame_address_space_limit("starting CUDA");
    return {.fault = describe(status)};
  }
  Visibility visible;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    cudaDeviceProp properties{};
    const cudaError_t status = cudaGetDeviceProperties(&properties, ordinal);
    if (status != cudaSuccess) return {.fault = describe(status)};
    visible.gpus.push_back({format_uuid(ordinal, properties), properties.name});
  }
  if (count == 0) visible.fault = describe(cudaErrorNoDevice);
  return visible;
}

Gpu claim_gpu(int ordinal) {
  cudaDeviceProp properties{};
  if (const cudaError_t status = cudaGetDeviceProperties(&properties, ordinal); status != cudaSuccess) {
    throw Error(ExitCode::unavailable, fmt::format("CUDA has no GPU {}: {}", ordinal, describe(status)),
                "Check CUDA_VISIBLE_DEVICES and nvidia-smi.");
  }
  Gpu gpu{.ordinal = ordinal,
          .name = properties.name,
          .uuid = format_uuid(ordinal, properties),
          .major = properties.major,
          .minor = properties.minor,
          .multiprocessors = properties.multiProcessorCount};
  if (const cudaError_t status = cudaSetDevice(ordinal); status != cudaSuccess) throw refusal(gpu, status);
  return gpu;
}

void require_kernels(const Gpu& gpu, const Queue& queue) {
  const cudaError_t status = try_empty_kernel(queue);
  if (status == cudaSuccess) return;
  // The first launch loads the kernels, which takes memory; a card that fails in other ways needs no new build.
  if (status == cudaErrorMemoryAllocation || status == cudaErrorUnknown) check(status, "the first kernel's launch");
  const bool too_old = CUDART_VERSION >= 13000 && gpu.major * 10 + gpu.minor < 75;
  throw Error(ExitCode::unavailable,
              fmt::format("this build cannot run its kernels on {}: {}", title_of(gpu), describe(status)),
              fmt::format("Build again with -DCMAKE_CUDA_ARCHITECTURES={}{}{}.", gpu.major, gpu.minor,
                          too_old ? " and CUDA 12, since CUDA 13 starts at compute capability 7.5" : ""));
}

}  // namespace hpctrain::models::cuda
