// What CUDA and NVML show of a host with four GPUs.
#include <cuda.h>

#include "tests/gpusim/checks/scenario.hpp"
#include "tests/gpusim/nvml/nvml.hpp"

namespace checks {
namespace {

/// The number at the start of each GPU's UUID, as the driver gives it, by ordinal.
std::vector<int> cuda_listing() {
  int count = 0;
  cudaGetDeviceCount(&count);
  std::vector<int> seen;
  for (CUuuid uuid{}; std::ssize(seen) < count; seen.push_back(256 * uuid.bytes[2] + uuid.bytes[3])) {
    CUdevice device = 0;
    ok(cuDeviceGet(&device, seen.size()));
    ok(cuDeviceGetUuid_v2(&uuid, device));
  }
  return seen;
}

/// Likewise by NVML's index, or minus the error with which it refuses the handle.
std::vector<int> nvml_listing() {
  unsigned count = 0;
  if (nvmlInit_v2() == NVML_SUCCESS) ok(nvmlDeviceGetCount_v2(&count));
  std::vector<int> seen;
  for (unsigned index = 0; index < count; ++index) {
    nvmlDevice_t device = nullptr;
    char uuid[96] = {};
    const nvmlReturn_t result = nvmlDeviceGetHandleByIndex_v2(index, &device);
    if (result == NVML_SUCCESS) ok(nvmlDeviceGetUUID(device, uuid, sizeof uuid));
    seen.push_back(result == NVML_SUCCESS ? std::stoi(uuid + 4, nullptr, 16) : -result);
  }
  return seen;
}

TEST(VisibleDevices, FollowTheGrammar) {
  const std::pair<const char*, std::vector<int>> cases[] = {{"", {}},
                                                            {"2,1", {2, 1}},
                                                            {"0,2,-1,1", {0, 2}},
                                                            {"-1", {}},
                                                            {"1,4,0", {1}},
                                                            {"NoDevFiles", {}},
                                                            {"0,0", {}},
                                                            {"1gpu2,2ampere", {1, 2}},
                                                            {"GPU-0", {}},
                                                            {"MIG-1234", {}},
                                                            {"GPU-00000003,1", {3}},
                                                            {"GPU-00000003,GPU-00000001-", {3, 1}},
                                                            {"1,GPU-00000003", {1}}};
  for (const auto& entry : cases) {
    SCOPED_TRACE(entry.first);
    expect_clean([&] {
      setenv("CUDA_VISIBLE_DEVICES", entry.first, 1);
      int count = 0;
      require(cudaGetDeviceCount(&count) == (entry.second.empty() ? cudaErrorNoDevice : cudaSuccess));
      require(cuda_listing() == entry.second);
    });
  }
}

TEST(AwkwardHosts, AreListedAsByTheRealLibraries) {
  struct Listing {
    const char* options;
    const char* list;
    std::vector<int> cuda, nvml;
  };
  const Listing listings[] = {{"model=A100:0;model=P100:2", nullptr, {1, 3, 0, 2}, {0, 1, 2, 3}},
                              {"nvml=reversed", "0", {0}, {3, 2, 1, 0}},
                              {"cgroup=1,3", "1", {3}, {1, 3}},
                              {"cgroup=1,3", "GPU-00000002", {}, {1, 3}},
                              {"cgroup=1,3;nvml=unfiltered", nullptr, {1, 3}, {-4, 1, -4, 3}},
                              {"lost=2", "3", {3}, {0, 1, -15, 3}},
                              {"mig=2", nullptr, {0x200}, {0, 1, 2, 3}},
                              {"mig=2", "1,0", {1, 0}, {0, 1, 2, 3}},
                              {"mig=2", "MIG-00000201,MIG-00000200", {0x201}, {0, 1, 2, 3}},
                              {"nvml=mismatched", "2", {2}, {}},
                              {"no-driver", nullptr, {}, {}}};
  for (const Listing& listing : listings) {
    SCOPED_TRACE(listing.options);
    expect_clean([&] {
      simulate(listing.options);
      unsetenv("CUDA_DEVICE_ORDER");
      if (listing.list != nullptr) setenv("CUDA_VISIBLE_DEVICES", listing.list, 1);
      require(cuda_listing() == listing.cuda);
      require(nvml_listing() == listing.nvml);
    });
  }
}

TEST(AwkwardHosts, GiveASliceItsCardsUuidInTheRuntimesProperties) {
  expect_clean([] {
    simulate("mig=2");
    setenv("CUDA_VISIBLE_DEVICES", "MIG-00000201", 1);
    cudaDeviceProp properties{};
    ok(cudaGetDeviceProperties(&properties, 0));
    require(properties.uuid.bytes[2] == 0 && properties.uuid.bytes[3] == 2);
  });
}

TEST(AwkwardHosts, HaveAFaultInTheChosenCallAndNoOther) {
  expect_clean([] {
    simulate("fault=cudaSetDevice@2:full");
    ok(cudaSetDevice(1));
    require(cudaSetDevice(1) == cudaErrorMemoryAllocation);
    ok(cudaSetDevice(1));
  });
}

}  // namespace
}  // namespace checks
