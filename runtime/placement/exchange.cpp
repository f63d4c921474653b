#include "runtime/placement/exchange.hpp"

#include <unordered_map>

#include "core/message.hpp"
#include "core/text.hpp"

namespace hpctrain::placement {
namespace {

std::string packed(const auto&... values) {
  MessageWriter writer;
  writer(values...);
  return writer.bytes();
}

// It leaves out what changes from moment to moment, such as free memory.
uint64_t fingerprint_of(const RankFacts& facts, const Machine& machine) {
  MessageWriter writer;
  writer(facts.host, facts.boot_id, machine.nvml, machine.has_device_files);
  for (const Card& card : machine.cards) writer(card.index, card.uuid);
  return std::hash<std::string>()(writer.bytes());
}

}  // namespace

ClusterFacts exchange_facts(RankGroup& ranks, const RankFacts& mine, const Machine& machine) {
  ClusterFacts cluster;
  std::unordered_map<uint64_t, int> machine_with;
  std::vector<int> senders;
  for (const std::string& bytes : ranks.all_gather(packed(fingerprint_of(mine, machine), mine))) {
    uint64_t fingerprint = 0;
    RankFacts& facts = cluster.ranks.emplace_back();
    MessageReader{bytes}(fingerprint, facts);
    const auto [entry, is_new] = machine_with.try_emplace(fingerprint, static_cast<int>(senders.size()));
    if (is_new) senders.push_back(static_cast<int>(cluster.ranks.size()) - 1);
    facts.machine = entry->second;
  }
  const bool sends = senders[cluster.ranks[ranks.rank()].machine] == ranks.rank();
  const std::vector<std::string> machines = ranks.all_gather(sends ? packed(machine) : std::string());
  for (const int sender : senders) MessageReader{machines[sender]}(cluster.machines.emplace_back());
  return cluster;
}

void exchange_reservations(RankGroup& ranks, const std::vector<std::string>& mine, ClusterFacts& cluster) {
  const std::vector<std::string> lists = ranks.all_gather(join(mine, ","));
  for (size_t rank = 0; rank < lists.size(); ++rank) cluster.ranks[rank].reserved = split(lists[rank], ',');
}

}  // namespace hpctrain::placement
