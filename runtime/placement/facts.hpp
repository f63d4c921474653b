#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

// All that placement knows. Sets of CPUs are written as the kernel writes them, as in "0-7,64-71".
// The structured bindings in `members` stop compiling when a field is added and not sent.

namespace hpctrain::placement {

enum class ComputeMode : uint8_t { shared, exclusive, prohibited };

struct Card {
  int index = -1;    ///< as nvidia-smi shows it, or -1 if that is not known
  std::string uuid;  ///< empty if NVML cannot tell and CUDA has not
  std::string name;
  std::string fault;       ///< what NVML says of a card that it cannot read
  bool cuda_only = false;  ///< NVML does not list it
  ComputeMode mode = ComputeMode::shared;
  bool mig = false;       ///< a MIG instance, or a card in MIG mode
  bool occupied = false;  ///< a process computes on it
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;  ///< 0 if not known
  std::string near_cpus;

  /// Memory counts too, since a container hides others' processes. A desktop's display takes less than this.
  bool busy() const { return occupied || total_bytes - free_bytes > total_bytes / 4; }

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    auto& [index, uuid, name, fault, cuda_only, mode, mig, occupied, free, total, near] = self;
    message(index, uuid, name, fault, cuda_only, mode, mig, occupied, free, total, near);
  }
};

enum class NvmlState : uint8_t { missing, broken, working };

/// A host as some of its ranks see it. Ranks in different device cgroups see different cards.
struct Machine {
  std::vector<Card> cards;  ///< NVML's in its order, then any that only CUDA knows
  NvmlState nvml = NvmlState::missing;
  std::string nvml_fault;
  bool has_device_files = false;
  std::vector<std::string> numa_nodes;  ///< the CPUs of each
  int cpu_count = 1;
  int cpus_per_core = 1;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    auto& [cards, nvml, fault, device_files, numa_nodes, cpu_count, cpus_per_core] = self;
    message(cards, nvml, fault, device_files, numa_nodes, cpu_count, cpus_per_core);
  }
};

enum class Scheduler : uint8_t { none, slurm, grid_engine };
enum class Launcher : uint8_t { none, mpirun, srun };

/// What a rank's environment variables say.
struct Environment {
  Scheduler scheduler = Scheduler::none;
  Launcher launcher = Launcher::none;
  std::optional<std::string> cuda_visible_devices;
  std::string grant_variable;  ///< in which the scheduler names this host's GPUs; empty if it does not
  std::string grant;
  bool job_has_gpus = false;  ///< according to the scheduler, even if it does not say which
  int gpus_per_task = 0;      ///< as asked of Slurm, or 0
  int cpus_per_task = 0;      ///< likewise
  bool p2p_disabled = false;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    auto& [scheduler, launcher, list, variable, grant, has_gpus, gpus_per_task, cpus_per_task, no_p2p] = self;
    bool has_list = list.has_value();
    std::string text = list.value_or("");
    message(scheduler, launcher, has_list, text, variable, grant, has_gpus, gpus_per_task, cpus_per_task, no_p2p);
    if constexpr (!std::is_const_v<Self>) list = has_list ? std::optional(text) : std::nullopt;
  }
};

struct RankFacts {
  std::string host;
  std::string boot_id;
  int mpi_node = 0;  ///< the lowest rank that MPI says shares memory with this one
  Environment environment;
  std::string cpus;
  bool openmp_binds = false;
  int machine = 0;           ///< in ClusterFacts::machines
  std::vector<int> visible;  ///< for each CUDA ordinal, a place in that machine's cards
  std::string cuda_fault;
  std::string cuda_advice;            ///< what to do about that, if it is known
  std::vector<std::string> reserved;  ///< UUIDs of the idle GPUs that it has locked for its host's ranks

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    auto& [host, boot_id, mpi_node, environment, cpus, openmp_binds, machine, visible, fault, advice, reserved] = self;
    message(host, boot_id, mpi_node, environment, cpus, openmp_binds, machine, visible, fault, advice, reserved);
  }
};

struct ClusterFacts {
  std::vector<RankFacts> ranks;
  std::vector<Machine> machines;
  bool uses_all_reduce = true;  ///< false where each trains by itself, so that NCCL's needs do not count

  const Machine& machine_of(int rank) const { return machines[ranks[rank].machine]; }
};

}  // namespace hpctrain::placement
