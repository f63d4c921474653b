// NVML sees all that the device cgroup allows, whatever CUDA_VISIBLE_DEVICES says, and makes no context.
#include "tests/gpusim/nvml/nvml.hpp"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/tenants.hpp"
#include "tests/gpusim/device/visibility.hpp"

using gpusim::Gpu;
using gpusim::machine;
using gpusim::NvmlQuirk;

namespace {

std::atomic<int> initialisations = 0;

nvmlDevice_t handle_at(std::size_t index) {
  return reinterpret_cast<nvmlDevice_t>(const_cast<Gpu*>(&machine().gpus[index]));
}

/// The host's index of each card that NVML counts, in NVML's order.
std::vector<int> listed_cards() {
  std::vector<int> cards = gpusim::reachable_cards();
  if (machine().nvml == NvmlQuirk::reversed) std::reverse(cards.begin(), cards.end());
  if (machine().nvml == NvmlQuirk::unfiltered) {
    cards.resize(machine().cards);
    std::iota(cards.begin(), cards.end(), 0);
  }
  return cards;
}

nvmlReturn_t give_handle(int index, nvmlDevice_t* device) {
  if (machine().gpus[index].hidden) return NVML_ERROR_NO_PERMISSION;
  if (machine().gpus[index].lost) return NVML_ERROR_GPU_IS_LOST;
  *device = handle_at(index);
  return NVML_SUCCESS;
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
  if (gpusim::fault_in("nvmlInit") != gpusim::Fault::none) return NVML_ERROR_UNKNOWN;
  if (!machine().has_driver) return NVML_ERROR_DRIVER_NOT_LOADED;
  if (machine().nvml == NvmlQuirk::mismatched) return NVML_ERROR_LIB_RM_VERSION_MISMATCH;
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
    case NVML_ERROR_NOT_SUPPORTED: return "Not Supported";
    case NVML_ERROR_NO_PERMISSION: return "Insufficient Permissions";
    case NVML_ERROR_DRIVER_NOT_LOADED: return "Driver Not Loaded";
    case NVML_ERROR_GPU_IS_LOST: return "GPU is lost";
    case NVML_ERROR_LIB_RM_VERSION_MISMATCH: return "Driver/library version mismatch";
    case NVML_ERROR_UNKNOWN: break;
  }
  return "Unknown Error";
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned* count) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  *count = listed_cards().size();
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned index, nvmlDevice_t* device) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  const std::vector<int> cards = listed_cards();
  return index < cards.size() ? give_handle(cards[index], device) : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetHandleByUUID(const char* uuid, nvmlDevice_t* device) {
  if (initialisations == 0) return NVML_ERROR_UNINITIALIZED;
  for (int index = 0; index < std::ssize(machine().gpus); ++index) {
    const Gpu& gpu = machine().gpus[index];
    if (gpu.uuid_text() == uuid && (!gpu.hidden || machine().nvml == NvmlQuirk::unfiltered))
      return give_handle(index, device);
  }
  return NVML_ERROR_NOT_FOUND;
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
    if (gpu.mig) return NVML_ERROR_NO_PERMISSION;
    const std::size_t left = gpusim::free_memory(index);
    *memory = {gpu.memory, left, gpu.memory - left};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetComputeMode(nvmlDevice_t device, nvmlComputeMode_t* mode) {
  return with_gpu(device, [&](const Gpu& gpu, int) {
    *mode = gpu.exclusive ? NVML_COMPUTEMODE_EXCLUSIVE_PROCESS : NVML_COMPUTEMODE_DEFAULT;
    if (gpu.prohibited) *mode = NVML_COMPUTEMODE_PROHIBITED;
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned* count, nvmlProcessInfo_t* infos) {
  return with_gpu(device, [&](const Gpu& gpu, int index) {
    if (gpu.mig) return NVML_ERROR_NO_PERMISSION;
    const auto tenants = gpusim::tenants(index);
    const bool fits = tenants.size() <= *count;
    *count = tenants.size();
    if (!fits) return NVML_ERROR_INSUFFICIENT_SIZE;
    // The nvml.h of drivers 535.43 to 535.86 ends the entry with one more field, usedGpuCcProtectedMemory.
    const std::size_t entry_bytes = sizeof *infos + (machine().nvml == NvmlQuirk::wide ? 8 : 0);
    auto* entry = reinterpret_cast<char*>(infos);
    for (const auto& tenant : tenants) {
      const nvmlProcessInfo_t info{static_cast<unsigned>(tenant.pid), tenant.bytes, ~0U, ~0U};
      std::memcpy(std::memset(entry, 0, entry_bytes), &info, sizeof info);
      entry += entry_bytes;
    }
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t* utilization) {
  return with_gpu(device, [&](const Gpu& gpu, int index) {
    if (gpu.mig || gpu.is_slice) return NVML_ERROR_NOT_SUPPORTED;
    *utilization = gpusim::tenants(index).empty() ? nvmlUtilization_t{0, 0} : nvmlUtilization_t{97, 40};
    return NVML_SUCCESS;
  });
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned* current, unsigned* pending) {
  return with_gpu(device, [&](const Gpu& gpu, int) {
    if (gpu.major < 8) return NVML_ERROR_NOT_SUPPORTED;
    *current = *pending = gpu.mig ? 1 : 0;
    return NVML_SUCCESS;
  });
}
