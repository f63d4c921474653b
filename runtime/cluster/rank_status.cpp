#include "runtime/cluster/rank_status.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/text.hpp"

namespace hpctrain::cluster {

std::string name_ranks(const std::vector<int>& ranks, const std::vector<std::string>& hosts) {
  constexpr size_t most_hosts = 16;
  std::map<std::string, std::vector<int>> by_host;
  for (const int rank : ranks) by_host[hosts[rank]].push_back(rank);
  std::vector<std::string> names;
  for (const auto& [host, members] : by_host) {
    if (names.size() == most_hosts) {
      names.push_back(fmt::format("more on {}", counted(by_host.size() - most_hosts, "other host")));
      break;
    }
    names.push_back((members.size() == 1 ? "rank " : "ranks ") + format_ranges(members) +
                    (host.empty() ? "" : " on " + host));
  }
  return join(names, "; ");
}

Error on_rank(const Error& fault, int rank, const std::string& host) {
  if (fault.code() != ExitCode::unavailable && fault.code() != ExitCode::failure) return fault;
  const std::string_view problem = fault.what();
  for (char digit = '0'; digit <= '9'; ++digit) {
    for (const std::string word : {"rank ", "ranks "}) {
      if (problem.find(word + digit) != std::string_view::npos) return fault;
    }
  }
  return {fault.code(), fmt::format("rank {} on {}: {}", rank, host, problem), fault.advice()};
}

Error diagnose_stall(const std::vector<RankStatus>& ranks, Seconds timeout) {
  std::vector<std::string> hosts;
  std::vector<int> silent;
  std::map<std::string, std::vector<int>> waiting;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    hosts.push_back(ranks[rank].host);
    if (!ranks[rank].asked) continue;
    (ranks[rank].answered ? waiting[ranks[rank].waiting_for] : silent).push_back(rank);
  }
  std::vector<std::string> lines;
  if (!silent.empty()) lines.push_back("no answer from " + name_ranks(silent, hosts));
  for (const auto& [what, members] : waiting) {
    lines.push_back(fmt::format("waiting for {}: {}", what, name_ranks(members, hosts)));
  }
  return {
      ExitCode::failure,
      fmt::format("no progress for {} (runtime.timeout): {}", format_duration(timeout.count()), join(lines, "\n  ")),
      silent.empty()
          ? "Every rank is alive, so look at what they wait for. If it is only slow, raise runtime.timeout."
          : "Check the silent ranks' hosts and their storage. If they are only slow, raise runtime.timeout."};
}

}  // namespace hpctrain::cluster
