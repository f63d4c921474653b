#include "runtime/placement/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace hpctrain::placement {

void HostReport::fail(const std::string& host, std::string problem, std::string advice) {
  add(host, {ExitCode::unavailable, std::move(problem), std::move(advice)});
}

void HostReport::warn(const std::string& host, std::string problem, std::string advice) {
  add(host, {ExitCode::success, std::move(problem), std::move(advice)});
}

void HostReport::add(const std::string& host, cluster::Diagnostic diagnostic) {
  const auto alike = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.first.code == diagnostic.code && entry.first.advice == diagnostic.advice;
  });
  if (alike == entries_.end()) {
    entries_.push_back({std::move(diagnostic), {host}});
  } else if (alike->hosts.back() != host) {
    alike->hosts.push_back(host);
  }
}

std::vector<cluster::Diagnostic> HostReport::diagnostics() const {
  std::vector<cluster::Diagnostic> diagnostics;
  for (const Entry& entry : entries_) {
    cluster::Diagnostic& diagnostic = diagnostics.emplace_back(entry.first);
    if (entry.hosts.size() == 1) continue;
    diagnostic.problem += fmt::format("; likewise on {}", short_list({entry.hosts.begin() + 1, entry.hosts.end()}));
  }
  return diagnostics;
}

std::string short_list(const std::vector<std::string>& items) {
  constexpr size_t longest = 5;
  if (items.size() < 2) return join(items, "");
  const size_t before_last = std::min(items.size(), longest) - 1;
  return fmt::format("{} and {}", join({items.begin(), items.begin() + before_last}, ", "),
                     items.size() > longest ? fmt::format("{} more", items.size() - before_last) : items.back());
}

std::string card_title(const Card& card) {
  std::string uuid = card.uuid.substr(0, std::string_view("GPU-8932f937").size());
  if (card.index < 0) return uuid;
  return uuid.empty() ? fmt::format("GPU {}", card.index) : fmt::format("GPU {} ({})", card.index, uuid);
}

std::string ranks_title(const std::vector<int>& ranks) {
  std::vector<std::string> numbers(ranks.size());
  std::ranges::transform(ranks, numbers.begin(), [](int rank) { return std::to_string(rank); });
  return fmt::format("rank{} {}", ranks.size() == 1 ? "" : "s", short_list(numbers));
}

}  // namespace hpctrain::placement
