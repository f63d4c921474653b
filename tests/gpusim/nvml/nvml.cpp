// NVML sees the whole host, whatever CUDA_VISIBLE_DEVICES says, and makes no context.
#include "tests/gpusim/nvml/nvml.hpp"

#include <atomic>
#include <cstdio>
#include <cstring>

#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/tenants.hpp"

using gpusim::Gpu;
using gpusim::machine;

namespace {

std::atomic<int> initialisations = 0;

nvmlDevice_t handle_at(std::size_t index) {
  return reinterpret_cast<nvmlDevice_t>(const_cast<Gpu*>(&machine().gpus[index]));
}

/// Calls `body(gpu, index)`.
template <typename Body>
nvmlReturn_t with_gpu(nvmlDevice_t device, const Body& body) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  for (int index = 0; index < std::ssize(machine().gpus); ++index) {
    if (device == handle_at(index)) return body(machine().gpus[index], index);
  }
  return NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t copy_text(const std::string& text, char* to, unsigned length) {
  if (text.size() >= length) return NVML_ERROR_INSUFFICIENT_SIZE;
  std::memcpy(to, text.c_str(), text.size() + 1);
  return NVML_SUCCESS;
}

}  // namespace

nvmlReturn_t nvmlInit_v2() {
  ++initialisations;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlShutdown() {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  --initialisations;
  return NVML_SUCCESS;
}

const char* nvmlErrorString(nvmlReturn_t result) {
  switch (result) {
    case NVML_SUCCESS: return "Success";
    case NVML_ERROR_UNINITIALIZED: return "Uninitialized";
    case NVML_ERROR_INVALID_ARGUMENT: return "Invalid Argument";
    case NVML_ERROR_NOT_FOUND: return "Not Found";
    case NVML_ERROR_INSUFFICIENT_SIZE: return "Insufficient Size";
  }
  return "Unknown Error";
}

nvmlReturn_t nvmlSystemGetDriverVersion(char* version, unsigned length) {
  return initialisations == 0 ? NVML_ERROR_UNINITIALIZED : copy_text(machine().driver_version, version, length);
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  *count = machine().gpus.size();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  if (index >= machine().gpus.size()) return NVML_ERROR_INVALID_ARGUMENT;
  *device = handle_at(index);
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  for (unsigned index = 0; index < machine().gpus.size(); ++index) {
    if (machine().gpus[index].uuid_text() == uuid) return nvmlDeviceGetHandleByIndex_v2(index, device);
  }
  return NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetIndex(nvmlDevice_t device, unsigned* index) {
  return with_gpu(device, [&](const Gpu&, int found) {
    *index = found;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char* uuid, unsigned length) {
  return with_gpu(device, [&](const Gpu& gpu, int) { return copy_text(gpu.uuid_text(), uuid, length); });
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char* name, unsigned length) {
  return with_gpu(device, [&](const Gpu& gpu, int) { return copy_text(gpu.name, name, length); });
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t* pci) {
  return with_gpu(device, [&](const Gpu& gpu, int) {
    *pci = {.bus = static_cast<unsigned>(gpu.pci_bus), .pciDeviceId = 0x233010DE};
    std::snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "0000:%02X:00.0", pci->bus & 0xFF);
    std::snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t* memory) {
  return with_gpu(device, [&](const Gpu& gpu, int index) {
    const std::size_t left = gpusim::free_memory(index);
    *memory = {gpu.memory, left, gpu.memory - left};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t* mode) {
  return with_gpu(device, [&](const Gpu& gpu, int) {
    *mode = gpu.exclusive ? NVML_COMPUTEMODE_EXCLUSIVE_PROCESS : NVML_COMPUTEMODE_DEFAULT;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetCudaComputeCapability(nvmlDevice_t device, int* major, int* minor) {
  return with_gpu(device, [&](const Gpu& gpu, int) {
    *major = gpu.major;
    *minor = gpu.minor;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) {
  return with_gpu(device, [&](const Gpu&, int index) {
    const auto tenants = gpusim::tenants(index);
    const bool fits = tenants.size() <= *count;
    *count = tenants.size();
    if (!fits) return NVML_ERROR_INSUFFICIENT_SIZE;
    for (const auto& tenant : tenants) *infos++ = {static_cast<unsigned>(tenant.pid), tenant.bytes, ~0U, ~0U};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  return with_gpu(device, [&](const Gpu&, int index) {
    *utilization = gpusim::tenants(index).empty() ? nvmlUtilization_t{0, 0} : nvmlUtilization_t{97, 40};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  return with_gpu(device, [&](const Gpu&, int) {
    *current = *pending = 0;
    return NVML_SUCCESS;
  });
}
