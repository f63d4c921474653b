#include "runtime/placement/host/nvml.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <fstream>

namespace hpctrain::placement {
namespace {

// These are the few declarations of nvml.h that are needed, since many toolkits come without it.
using NvmlDevice = void*;
constexpr int nvml_success = 0;
constexpr int nvml_no_permission = 4;
constexpr int nvml_insufficient_size = 7;
constexpr int nvml_function_not_found = 13;
constexpr int nvml_mode_prohibited = 2;
constexpr int nvml_mode_exclusive_process = 3;
constexpr unsigned nvml_text_size = 96;

struct NvmlMemory {
  unsigned long long total, free, used;
};

struct NvmlUtilisation {
  unsigned gpu, memory;
};

struct NvmlPci {
  std::array<char, 16> legacy_bus_id;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> bus_id;
};

// An entry has 24 bytes, but 32 under drivers 535.43 to 535.86. So only the first of a list has a known place.
struct alignas(8) NvmlProcess {
  unsigned pid;
  std::array<char, 60> room_for_the_rest;
};

std::string first_line_of(const std::string& path) {
  std::string line;
  std::ifstream file(path);
  std::getline(file, line);
  return line;
}

// The MPS server holds an exclusive-mode GPU on its clients' behalf.
bool is_mps_server(const NvmlProcess& process) {
  return first_line_of(fmt::format("/proc/{}/comm", process.pid)).starts_with("nvidia-cuda-mps");
}

}  // namespace

class Nvml::Library {
 public:
  // It is never unloaded: NCCL uses it too, and it may have threads of its own.
  Library() : handle_(dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL)) {
    if (handle_) start_status_ = call("nvmlInit_v2");
  }
  Library(const Library&) = delete;
  Library& operator=(const Library&) = delete;
  ~Library() {
    if (start_status_ == nvml_success) call("nvmlShutdown");
  }

  void describe(Machine& machine) const {
    if (!handle_) {
      machine.nvml_fault = "libnvidia-ml.so.1 cannot be loaded";
      return;
    }
    unsigned count = 0;
    const int status = start_status_ == nvml_success ? call("nvmlDeviceGetCount_v2", &count) : start_status_;
    if (status != nvml_success) {
      machine.nvml = NvmlState::broken;
      machine.nvml_fault = text_of(status);
      return;
    }
    machine.nvml = NvmlState::working;
    for (unsigned index = 0; index < count; ++index) {
      NvmlDevice device = nullptr;
      int result = call("nvmlDeviceGetHandleByIndex_v2", index, &device);
      // The cgroup that hides this card from NVML hides it from CUDA too.
      if (result == nvml_no_permission) continue;
      Card& card = machine.cards.emplace_back();
      card.index = static_cast<int>(index);
      if (result == nvml_success) result = read_text("nvmlDeviceGetUUID", device, card.uuid);
      if (result == nvml_success) result = read_text("nvmlDeviceGetName", device, card.name);
      if (result == nvml_success) {
        read_state(device, card);
      } else {
        card.fault = text_of(result);
      }
    }
  }

  std::optional<GpuUsage> usage(const std::string& uuid) const {
    NvmlDevice device = nullptr;
    NvmlMemory memory{};
    NvmlUtilisation utilisation{};
    if (start_status_ != nvml_success || call("nvmlDeviceGetHandleByUUID", uuid.c_str(), &device) != nvml_success ||
        call("nvmlDeviceGetMemoryInfo", device, &memory) != nvml_success ||
        call("nvmlDeviceGetUtilizationRates", device, &utilisation) != nvml_success) {
      return std::nullopt;
    }
    return GpuUsage{static_cast<int>(utilisation.gpu), memory.used, memory.total};
  }

 private:
  /// The arguments must have the types that the function declares.
  template <typename... Arguments>
  int call(const char* name, Arguments... arguments) const {
    const auto function = reinterpret_cast<int (*)(Arguments...)>(dlsym(handle_, name));
    return function ? function(arguments...) : nvml_function_not_found;
  }

  std::string text_of(int status) const {
    const auto function = reinterpret_cast<const char* (*)(int)>(dlsym(handle_, "nvmlErrorString"));
    return function ? function(status) : fmt::format("error {}", status);
  }

  int read_text(const char* name, NvmlDevice device, std::string& text) const {
    std::array<char, nvml_text_size + 1> buffer{};
    const int status = call(name, device, buffer.data(), nvml_text_size);
    if (status == nvml_success) text = buffer.data();
    return status;
  }

  bool has_processes(NvmlDevice device) const {
    NvmlProcess first{};
    unsigned count = 1;
    int status = call("nvmlDeviceGetComputeRunningProcesses_v3", device, &count, &first);
    if (status == nvml_function_not_found) {
      status = call("nvmlDeviceGetComputeRunningProcesses_v2", device, &count, &first);
    }
    if (status != nvml_success) return status == nvml_insufficient_size;
    return count > 0 && !is_mps_server(first);
  }

  // Healthy cards lack one or another of these, so a refusal is no fault.
  void read_state(NvmlDevice device, Card& card) const {
    if (int mode = 0; call("nvmlDeviceGetComputeMode", device, &mode) == nvml_success) {
      if (mode == nvml_mode_prohibited) card.mode = ComputeMode::prohibited;
      if (mode == nvml_mode_exclusive_process) card.mode = ComputeMode::exclusive;
    }
    if (unsigned now = 0, pending = 0; call("nvmlDeviceGetMigMode", device, &now, &pending) == nvml_success) {
      card.mig = now != 0;
    }
    if (NvmlMemory memory{}; call("nvmlDeviceGetMemoryInfo", device, &memory) == nvml_success) {
      card.free_bytes = memory.free;
      card.total_bytes = memory.total;
    }
    if (NvmlPci pci{}; call("nvmlDeviceGetPciInfo_v3", device, &pci) == nvml_success) {
      card.near_cpus = first_line_of(
          fmt::format("/sys/bus/pci/devices/{:04x}:{:02x}:{:02x}.0/local_cpulist", pci.domain, pci.bus, pci.device));
    }
    card.occupied = has_processes(device);
  }

  void* handle_;
  int start_status_ = nvml_function_not_found;
};

Nvml::Nvml() : library_(std::make_unique<Library>()) {}
Nvml::~Nvml() = default;

void Nvml::describe(Machine& machine) const { library_->describe(machine); }

std::optional<GpuUsage> Nvml::usage(const std::string& uuid) const { return library_->usage(uuid); }

}  // namespace hpctrain::placement
