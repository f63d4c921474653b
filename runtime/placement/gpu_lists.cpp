#include "runtime/placement/gpu_lists.hpp"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "core/text.hpp"

namespace hpctrain::placement {
namespace {

bool has_uuid_prefix(const std::string& name) { return name.starts_with("GPU-") || name.starts_with("MIG-"); }

std::vector<int> every_card(const std::vector<Card>& cards) {
  std::vector<int> places(cards.size());
  std::iota(places.begin(), places.end(), 0);
  return places;
}

std::optional<int> find_uuid(const std::vector<Card>& cards, const std::string& start) {
  const std::string wanted = lower_case(start);
  std::optional<int> found;
  for (int place = 0; place < std::ssize(cards); ++place) {
    const std::string uuid = lower_case(cards[place].uuid);
    if (uuid.empty() || !(uuid.starts_with(wanted) || uuid.starts_with("gpu-" + wanted))) continue;
    if (found) return std::nullopt;
    found = place;
  }
  return found;
}

// The driver reads "1gpu2" as 1.
std::optional<int> leading_index(std::string_view item) {
  if (item.starts_with('+')) item.remove_prefix(1);
  int index = 0;
  if (std::from_chars(item.data(), item.data() + item.size(), index).ec != std::errc() || index < 0) return {};
  return index;
}

// An id that is shared, or granted for several slots, is repeated.
std::vector<std::string> labels_of(std::string grant) {
  std::ranges::replace(grant, ' ', ',');
  std::vector<std::string> labels;
  for (std::string& label : split(grant, ',')) {
    if (!label.empty() && std::ranges::find(labels, label) == labels.end()) labels.push_back(std::move(label));
  }
  return labels;
}

// A label's own dash, as in "GPU-1", does not make it a UUID.
bool is_uuid_label(const std::string& label) { return has_uuid_prefix(label) && label.size() >= 12; }

// The number in "2", "gpu2" or "/dev/nvidia2", but not in "-1" or the amount "2.000000".
std::string number_of_label(const std::string& label) {
  if (label.starts_with('-') || label.find('.') != std::string::npos) return {};
  return label.substr(label.find_last_not_of("0123456789") + 1);
}

}  // namespace

std::optional<int> find_card(const std::vector<Card>& cards, const std::string& name) {
  const std::optional<int64_t> index = parse_integer(name);
  if (!index) return find_uuid(cards, name);
  const auto card = std::ranges::find(cards, *index, &Card::index);
  if (*index < 0 || card == cards.end()) return std::nullopt;
  return card - cards.begin();
}

bool hides_all_gpus(const std::string& list) {
  const std::string first(trim(std::string_view(list).substr(0, list.find(','))));
  return !has_uuid_prefix(first) && !leading_index(first);
}

std::vector<int> predict_visible(const std::optional<std::string>& list, const std::vector<Card>& cards) {
  if (!list) return every_card(cards);
  const std::vector<std::string> items = split(*list, ',');
  std::vector<int> visible;
  for (const std::string& item : items) {
    if (has_uuid_prefix(item) != has_uuid_prefix(items[0])) break;
    const std::optional<int> place = has_uuid_prefix(item) ? find_uuid(cards, item) : leading_index(item);
    if (!place || *place >= std::ssize(cards)) break;
    if (std::ranges::find(visible, *place) != visible.end()) return {};
    visible.push_back(*place);
  }
  return visible;
}

int adopt_card(Machine& machine, const std::optional<std::string>& list, int ordinal, const std::string& uuid,
               const std::string& name) {
  std::vector<Card>& cards = machine.cards;
  if (const auto known = std::ranges::find(cards, uuid, &Card::uuid); known != cards.end()) {
    return static_cast<int>(known - cards.begin());
  }
  int index = ordinal;
  if (list) {
    const std::vector<std::string> items = split(*list, ',');
    index = ordinal < std::ssize(items) ? leading_index(items[ordinal]).value_or(-1) : -1;
  }
  if (index >= 0 && index < std::ssize(cards) && cards[index].uuid.empty()) {
    cards[index].uuid = uuid;
    cards[index].name = name;
    return index;
  }
  cards.push_back({.index = machine.nvml == NvmlState::working ? -1 : index,
                   .uuid = uuid,
                   .name = name,
                   .cuda_only = true,
                   .mig = uuid.starts_with("MIG-")});
  return static_cast<int>(cards.size()) - 1;
}

bool is_grant(const std::string& value) {
  const std::vector<std::string> labels = labels_of(value);
  return !labels.empty() && std::ranges::all_of(labels, [](const std::string& label) {
    return is_uuid_label(label) || !number_of_label(label).empty();
  });
}

std::optional<std::vector<int>> granted_cards(const std::string& grant, const std::vector<Card>& cards) {
  const std::vector<std::string> labels = labels_of(grant);
  std::vector<int> granted;
  for (const std::string& label : labels) {
    const auto place = is_uuid_label(label) ? find_uuid(cards, label) : find_card(cards, number_of_label(label));
    if (!place) {
      // A device cgroup renumbers the visible GPUs, while the scheduler's variable keeps the host's numbers.
      if (!is_uuid_label(label) && labels.size() >= cards.size()) return every_card(cards);
      return std::nullopt;
    }
    if (std::ranges::find(granted, *place) == granted.end()) granted.push_back(*place);
  }
  return granted;
}

}  // namespace hpctrain::placement
