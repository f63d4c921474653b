#include "runtime/placement/host_gpus.hpp"

#include <algorithm>

#include "runtime/placement/cpu_sets.hpp"
#include "runtime/placement/gpu_lists.hpp"
#include "runtime/placement/matching.hpp"

namespace hpctrain::placement {
namespace {

template <typename T>
bool has_item(const std::vector<T>& items, const T& item) {
  return std::ranges::find(items, item) != items.end();
}

// CUDA_VISIBLE_DEVICES wins over the scheduler's list, since only the former follows a cgroup's renumbering.
std::vector<int> cards_of_job(const RankFacts& facts, const std::vector<Card>& cards) {
  if (facts.environment.cuda_visible_devices || facts.environment.grant_variable.empty()) return facts.visible;
  std::vector<int> granted = granted_cards(facts.environment.grant, cards).value_or(std::vector<int>());
  std::erase_if(granted, [&](int place) { return !has_item(facts.visible, place); });
  return granted;
}

std::vector<int> wanted_among(const std::vector<int>& places, const std::vector<std::optional<int>>& wanted,
                              std::vector<bool>& found) {
  std::vector<int> kept;
  for (size_t item = 0; item < wanted.size(); ++item) {
    const int place = wanted[item].value_or(-1);
    if (!has_item(places, place)) continue;
    found[item] = true;
    if (!has_item(kept, place)) kept.push_back(place);
  }
  return kept;
}

// Each card's place in `gpus`, to which new ones are added; -1 for a card with no UUID.
std::vector<int> number_cards(const std::vector<Card>& cards, std::vector<const Card*>& gpus) {
  std::vector<int> numbers;
  for (const Card& card : cards) {
    const auto known = std::ranges::find(gpus, card.uuid, &Card::uuid);
    numbers.push_back(card.uuid.empty() ? -1 : static_cast<int>(known - gpus.begin()));
    if (known == gpus.end() && !card.uuid.empty()) gpus.push_back(&card);
  }
  return numbers;
}

}  // namespace

HostGpus::HostGpus(const ClusterFacts& facts, const HostRanks& host_ranks, const std::vector<std::string>& wanted)
    : cluster(facts), ranks(host_ranks), wanted_found(wanted.size()) {
  int machine = -1;
  std::vector<int> numbers;
  std::vector<std::optional<int>> wanted_places;
  for (const int rank : ranks) {
    const RankFacts& mine = cluster.ranks[rank];
    const std::vector<Card>& cards = cluster.machine_of(rank).cards;
    if (mine.machine != machine) {
      machine = mine.machine;
      numbers = number_cards(cards, gpus);
      wanted_places.clear();
      for (const std::string& item : wanted) wanted_places.push_back(find_card(cards, item));
    }
    std::vector<int> list = cards_of_job(mine, cards);
    if (!wanted.empty()) list = wanted_among(list, wanted_places, wanted_found);
    for (int& place : list) place = numbers[place];
    std::erase(list, -1);
    allowed.push_back(std::move(list));
    const Environment& environment = mine.environment;
    assigned.push_back(!wanted.empty() || environment.cuda_visible_devices || !environment.grant_variable.empty());
  }
}

Obstacle HostGpus::obstacle(int gpu) const {
  const Card& card = *gpus[gpu];
  if (card.mode == ComputeMode::prohibited) return Obstacle::prohibited;
  if (card.mode == ComputeMode::exclusive && card.occupied) return Obstacle::held;
  if (card.mig && cluster.ranks.size() > 1 && cluster.uses_all_reduce) return Obstacle::mig;
  return Obstacle::none;
}

std::vector<std::vector<int>> HostGpus::choices(const std::vector<std::string>& reserved) const {
  std::vector<std::vector<int>> lists = allowed;
  for (int local = 0; local < size(); ++local) {
    std::vector<int>& list = lists[local];
    std::erase_if(list, [&](int gpu) { return obstacle(gpu) != Obstacle::none; });
    if (assigned[local]) continue;
    std::erase_if(list, [&](int gpu) { return !has_item(reserved, gpus[gpu]->uuid); });
    // Nobody chose an order, so a rank that is bound to a socket prefers that socket's GPUs.
    if (std::ranges::all_of(ranks, [&](int rank) { return cluster.ranks[rank].cpus == facts(local).cpus; })) continue;
    const CpuSet cpus = parse_cpu_list(facts(local).cpus);
    std::stable_partition(list.begin(), list.end(),
                          [&](int gpu) { return !common_cpus(cpus, parse_cpu_list(gpus[gpu]->near_cpus)).empty(); });
  }
  return lists;
}

int HostGpus::count_unplaced(const std::vector<std::string>& reserved) const {
  return static_cast<int>(std::ranges::count(match_gpus(choices(reserved), static_cast<int>(gpus.size())), unmatched));
}

std::vector<std::string> HostGpus::reserve(const std::function<bool(const std::string&)>& try_lock) const {
  std::vector<const Card*> idle = gpus;
  std::erase_if(idle, [](const Card* card) { return card->busy(); });
  // A card that NVML cannot read only seems idle.
  std::stable_partition(idle.begin(), idle.end(), [](const Card* card) { return card->fault.empty(); });

  std::vector<std::string> reserved;
  int unplaced = count_unplaced(reserved);
  for (const Card* card : idle) {
    if (unplaced == 0) break;
    reserved.push_back(card->uuid);
    if (count_unplaced(reserved) < unplaced && try_lock(card->uuid)) {
      --unplaced;
    } else {
      reserved.pop_back();
    }
  }
  return reserved;
}

}  // namespace hpctrain::placement
