#include "runtime/cluster/placement/exchange.hpp"

#include <concepts>
#include <type_traits>
#include <unordered_map>

#include "core/text.hpp"

namespace hpctrain {
namespace {

template <typename T, typename Plain>
concept Either = std::same_as<std::remove_const_t<T>, Plain>;

// The structured bindings stop compiling when a field is added and not sent.
void each_field(Either<Card> auto& card, auto& visit) {
  auto& [index, uuid, name, fault, cuda_only, mode, mig, occupied, free, total, near] = card;
  visit(index, uuid, name, fault, cuda_only, mode, mig, occupied, free, total, near);
}

void each_field(Either<Machine> auto& machine, auto& visit) {
  auto& [cards, nvml, fault, device_files, numa_nodes, cpu_count, cpus_per_core] = machine;
  visit(cards, nvml, fault, device_files, numa_nodes, cpu_count, cpus_per_core);
}

void each_field(Either<Environment> auto& environment, auto& visit) {
  auto& [scheduler, launcher, list, variable, grant, has_gpus, gpus_per_task, cpus_per_task, no_p2p] = environment;
  visit(scheduler, launcher, list, variable, grant, has_gpus, gpus_per_task, cpus_per_task, no_p2p);
}

void each_field(Either<RankFacts> auto& facts, auto& visit) {
  auto& [host, boot_id, mpi_node, environment, cpus, openmp_binds, machine, visible, cuda_fault, cure, reserved] =
      facts;
  visit(host, boot_id, mpi_node, environment, cpus, openmp_binds, machine, visible, cuda_fault, cure, reserved);
}

struct Packer {
  std::string bytes;

  void operator()(const auto&... values) { (put(values), ...); }

  template <typename T>
  void put(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes.append(reinterpret_cast<const char*>(&value), sizeof(T));
    } else if constexpr (requires { value.size(); }) {
      put(static_cast<uint32_t>(value.size()));
      for (const auto& item : value) put(item);
    } else if constexpr (requires { value.has_value(); }) {
      put(value.has_value());
      if (value) put(*value);
    } else {
      each_field(value, *this);
    }
  }
};

struct Unpacker {
  std::string_view bytes;

  void operator()(auto&... values) { (take(values), ...); }

  template <typename T>
  void take(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&value), sizeof(T)));
    } else if constexpr (requires { value.size(); }) {
      uint32_t size = 0;
      take(size);
      value.resize(size);
      for (auto& item : value) take(item);
    } else if constexpr (requires { value.has_value(); }) {
      bool present = false;
      take(present);
      if (present) take(value.emplace());
    } else {
      each_field(value, *this);
    }
  }
};

std::string packed(const auto&... values) {
  Packer packer;
  packer(values...);
  return std::move(packer.bytes);
}

// It leaves out what changes from moment to moment, such as free memory.
uint64_t fingerprint_of(const RankFacts& facts, const Machine& machine) {
  Packer packer;
  packer(facts.host, facts.boot_id, machine.nvml, machine.has_device_files);
  for (const Card& card : machine.cards) packer(card.index, card.uuid);
  return std::hash<std::string>()(packer.bytes);
}

}  // namespace

ClusterFacts exchange_facts(RankGroup& ranks, const RankFacts& mine, const Machine& machine) {
  ClusterFacts cluster;
  std::unordered_map<uint64_t, int> machine_with;
  std::vector<int> senders;
  for (const std::string& bytes : ranks.all_gather(packed(fingerprint_of(mine, machine), mine))) {
    uint64_t fingerprint = 0;
    RankFacts& facts = cluster.ranks.emplace_back();
    Unpacker{bytes}(fingerprint, facts);
    const auto [entry, is_new] = machine_with.try_emplace(fingerprint, static_cast<int>(senders.size()));
    if (is_new) senders.push_back(static_cast<int>(cluster.ranks.size()) - 1);
    facts.machine = entry->second;
  }
  const bool sends = senders[cluster.ranks[ranks.rank()].machine] == ranks.rank();
  const std::vector<std::string> machines = ranks.all_gather(sends ? packed(machine) : std::string());
  for (const int sender : senders) Unpacker{machines[sender]}(cluster.machines.emplace_back());
  return cluster;
}

void exchange_reservations(RankGroup& ranks, const std::vector<std::string>& mine, ClusterFacts& cluster) {
  const std::vector<std::string> lists = ranks.all_gather(join(mine, ","));
  for (size_t rank = 0; rank < lists.size(); ++rank) cluster.ranks[rank].reserved = split(lists[rank], ',');
}

}  // namespace hpctrain
