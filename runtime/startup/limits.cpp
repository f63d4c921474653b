#include "runtime/startup/limits.hpp"

#include <fmt/core.h>

#include <filesystem>

#include "core/resource_limits.hpp"
#include "core/text.hpp"

namespace hpctrain::startup {
namespace {

constexpr uint64_t mebibyte = 1 << 20;
// Below this much even the buffers of one host's ranks cannot be locked.
constexpr uint64_t least_locked_memory = mebibyte;
constexpr uint64_t locked_memory_for_networks = 1024 * mebibyte;
constexpr uint64_t shared_memory_a_rank = 64 * mebibyte;

std::string format_limit(const std::optional<uint64_t>& limit) { return limit ? format_bytes(*limit) : "unlimited"; }

}  // namespace

Limits read_limits() {
  std::error_code no_shared_memory;
  std::error_code no_network;
  const auto shared_memory = std::filesystem::space("/dev/shm", no_shared_memory);
  const bool no_adapters = std::filesystem::is_empty("/sys/class/infiniband", no_network) || no_network;
  return {soft_limit(RLIMIT_MEMLOCK), soft_limit(RLIMIT_AS), no_shared_memory ? 0 : shared_memory.available,
          !no_adapters};
}

std::string describe(const Limits& limits) {
  return fmt::format("memlock {}, address space {}, /dev/shm {} free", format_limit(limits.locked_memory),
                     format_limit(limits.address_space), format_bytes(limits.free_shared_memory));
}

void check_limits(const Limits& limits, const placement::RankPlacement& rank_placement, config::DeviceKind device,
                  int ranks, cluster::Diagnostics& diagnostics) {
  const bool uses_network = ranks > rank_placement.ranks_on_host || (ranks > 1 && limits.has_infiniband);
  if (limits.locked_memory &&
      *limits.locked_memory < (uses_network ? locked_memory_for_networks : least_locked_memory)) {
    diagnostics.warn(
        fmt::format("locked memory (memlock) is limited to {} on {}, too little for InfiniBand and other RDMA networks",
                    format_bytes(*limits.locked_memory), rank_placement.host),
        "Run `ulimit -l unlimited` in the job. Slurm copies the login node's limit unless given --propagate=NONE.");
  }
  if (limits.address_space && device == config::DeviceKind::cuda) {
    diagnostics.warn(
        fmt::format("the address space is limited to {} on {}, and CUDA reserves far more of it than it uses",
                    format_bytes(*limits.address_space), rank_placement.host),
        "Run `ulimit -v unlimited`. Under Grid Engine, ask for memory with mem_free and not h_vmem.");
  }
  if (rank_placement.ranks_on_host > 1 &&
      limits.free_shared_memory < shared_memory_a_rank * rank_placement.ranks_on_host) {
    diagnostics.warn(
        fmt::format("/dev/shm has {} free on {}, too little for {} ranks to talk through",
                    format_bytes(limits.free_shared_memory), rank_placement.host, rank_placement.ranks_on_host),
        "Clear it, or start the container with --shm-size=1g.");
  }
}

}  // namespace hpctrain::startup
