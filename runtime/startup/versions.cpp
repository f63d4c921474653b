#include "runtime/startup/versions.hpp"

#include <H5public.h>
#include <fmt/core.h>

#include <array>
#include <map>

#if HPCTRAIN_HAS_CPU
#include <oneapi/dnnl/dnnl.h>
#endif
#if HPCTRAIN_HAS_CUDA
#include <cuda_runtime_api.h>
#include <cudnn_graph.h>
#include <nccl.h>
#endif

#include "core/message.hpp"
#include "core/text.hpp"
#include "io/hdf5/library.hpp"
#include "runtime/cluster/mpi.hpp"
#include "runtime/cluster/rank_status.hpp"

namespace hpctrain::startup {
namespace {

std::string mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  HPCTRAIN_MPI(MPI_Get_library_version(text.data(), &length));
  const std::string whole = text.data();
  return "(" + whole.substr(0, whole.find_first_of(",\n")) + ")";
}

std::string hdf5_version() {
  const hdf5::Lock lock;
  std::array<unsigned, 3> parts{};
  H5get_libversion(parts.data(), &parts[1], &parts[2]);
  return fmt::format("{}.{}.{}", parts[0], parts[1], parts[2]);
}

void add_cpu_versions([[maybe_unused]] std::vector<Version>& versions) {
#if HPCTRAIN_HAS_CPU
  const dnnl_version_t& found = *dnnl_version();
  versions.push_back({"oneDNN", fmt::format("{}.{}.{}", found.major, found.minor, found.patch)});
#endif
}

void add_cuda_versions([[maybe_unused]] std::vector<Version>& versions) {
#if HPCTRAIN_HAS_CUDA
  const auto two_parts = [](int code) { return fmt::format("{}.{}", code / 1000, code % 1000 / 10); };
  const auto three_parts = [](size_t code) {
    return fmt::format("{}.{}.{}", code / 10000, code / 100 % 100, code % 100);
  };
  int runtime = 0;
  int driver = 0;
  int nccl = 0;
  cudaRuntimeGetVersion(&runtime);
  cudaDriverGetVersion(&driver);
  ncclGetVersion(&nccl);
  versions.insert(versions.end(), {{"CUDA", two_parts(runtime)},
                                   {"driver for CUDA", driver > 0 ? two_parts(driver) : "absent"},
                                   {"cuDNN", three_parts(cudnnGetVersion())},
                                   {"NCCL", three_parts(nccl), true}});
#endif
}

}  // namespace

std::vector<Version> loaded_versions(config::DeviceKind device) {
  std::vector<Version> versions{{"hpctrain", HPCTRAIN_VERSION, true}, {"MPI", mpi_version()}, {"HDF5", hdf5_version()}};
  (device == config::DeviceKind::cuda ? add_cuda_versions : add_cpu_versions)(versions);
  return versions;
}

std::string describe(const std::vector<Version>& versions) {
  std::string text;
  for (const Version& version : versions)
    text += fmt::format("{}{} {}", text.empty() ? "" : ", ", version.name, version.number);
  return text;
}

void check_cudnn_suits_driver([[maybe_unused]] const std::string& host,
                              [[maybe_unused]] cluster::Diagnostics& diagnostics) {
#if HPCTRAIN_HAS_CUDA
  int driver = 0;
  cudaDriverGetVersion(&driver);
  // Any driver of the same major version will do. One too old for the program itself is reported with the GPUs.
  const int has = driver / 1000;
  const auto needs = static_cast<int>(cudnnGetCudartVersion() / 1000);
  if (needs <= has || has < CUDART_VERSION / 1000) return;
  diagnostics.add(
      {ExitCode::unavailable,
       fmt::format("the cuDNN on {} was built for CUDA {}, but the driver there is for CUDA {}", host, needs, has),
       fmt::format("Put a cuDNN 9 for CUDA {0} first in LD_LIBRARY_PATH, such as the wheel nvidia-cudnn-cu{0}, or "
                   "have the driver updated.",
                   has)});
#endif
}

void compare_versions(const std::vector<Version>& mine, const std::vector<std::string>& hosts, RankGroup& ranks,
                      cluster::Diagnostics& diagnostics) {
  MessageWriter writer;
  writer(mine);
  std::map<std::string, std::map<std::string, std::vector<int>>> users;
  int rank = 0;
  for (const std::string& bytes : ranks.all_gather(writer.bytes())) {
    std::vector<Version> theirs;
    MessageReader{bytes}(theirs);
    for (const Version& version : theirs) users[version.name][version.number].push_back(rank);
    ++rank;
  }
  for (const Version& version : mine) {
    std::vector<std::string> variants;
    for (const auto& [number, members] : users[version.name])
      variants.push_back(fmt::format("{} ({})", number, cluster::name_ranks(members, hosts)));
    if (variants.size() == 1) continue;
    diagnostics.add({version.must_match ? ExitCode::unavailable : ExitCode::success,
                     fmt::format("the ranks have different versions of {}: {}", version.name, join(variants, " and ")),
                     "Load the same modules on every host, and pass LD_LIBRARY_PATH on to all ranks."});
  }
}

}  // namespace hpctrain::startup
