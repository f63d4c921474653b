#include "tests/gpusim/device/visibility.hpp"

#include <algorithm>
#include <cstdlib>
#include <tuple>

#include "tests/gpusim/device/machine.hpp"

namespace gpusim {
namespace {

std::vector<int> cards_in_cuda_order(const char* order) {
  std::vector<int> cards = reachable_cards();
  if (order != nullptr && std::string_view(order) == "PCI_BUS_ID") return cards;
  const auto speed = [](int card) { return std::tie(machine().gpus[card].major, machine().gpus[card].minor); };
  std::stable_sort(cards.begin(), cards.end(), [&](int a, int b) { return speed(a) > speed(b); });
  return cards;
}

/// These two return -1 for an entry that names no GPU, or several.
int gpu_by_uuid_prefix(const std::string& entry, std::string_view form) {
  const auto& gpus = machine().gpus;
  const auto matches = [&](const Gpu& gpu) { return !gpu.hidden && gpu.uuid_text().starts_with(entry); };
  if (!entry.starts_with(form) || std::count_if(gpus.begin(), gpus.end(), matches) != 1) return -1;
  return std::find_if(gpus.begin(), gpus.end(), matches) - gpus.begin();
}

int gpu_by_leading_number(const std::string& entry, const std::vector<int>& cards) {
  char* end = nullptr;
  const long index = std::strtol(entry.c_str(), &end, 10);
  return end != entry.c_str() && index >= 0 && index < std::ssize(cards) ? cards[index] : -1;
}

std::vector<int> listed_gpus(std::string_view list, const std::vector<int>& cards) {
  // The first entry decides the form of all.
  const std::string_view form = list.substr(0, 4);
  const bool by_uuid = form == "GPU-" || form == "MIG-";
  std::vector<int> listed;
  for (const auto& entry : split(list, ',')) {
    const int index = by_uuid ? gpu_by_uuid_prefix(entry, form) : gpu_by_leading_number(entry, cards);
    if (index < 0) break;
    if (std::find(listed.begin(), listed.end(), index) != listed.end()) return {};
    listed.push_back(index);
  }
  return listed;
}

}  // namespace

std::vector<int> reachable_cards() {
  std::vector<int> cards;
  for (int card = 0; card < machine().cards; ++card) {
    if (!machine().gpus[card].hidden) cards.push_back(card);
  }
  return cards;
}

std::vector<int> visible_gpus(const char* list, const char* order) {
  std::vector<int> visible = cards_in_cuda_order(order);
  if (list != nullptr) visible = listed_gpus(list, visible);
  // A process that can see a MIG slice sees the first one, and nothing else.
  for (const int index : visible) {
    const Gpu& gpu = machine().gpus[index];
    if (gpu.is_slice) return {index};
    if (gpu.mig) return {gpu.slices.front()};
  }
  return visible;
}

}  // namespace gpusim
