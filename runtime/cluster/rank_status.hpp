#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "runtime/cluster/clock.hpp"

namespace hpctrain::cluster {

/// One rank's answer to a status request.
struct RankStatus {
  std::string host;  ///< empty if the rank has never been heard from
  bool answered = false;
  std::string waiting_for;
  Seconds stalled{};  ///< since it last made progress
  bool asked = true;
};

/// As in "ranks 0-2,5 on node1; rank 8 on node2". `ranks` ascend, and index `hosts`.
std::string name_ranks(const std::vector<int>& ranks, const std::vector<std::string>& hosts);

/// Says which ranks hold up a job in which none has made progress for `timeout`.
Error diagnose_stall(const std::vector<RankStatus>& ranks, Seconds timeout);

/// Adds the rank and its host to a fault of the hardware or the program that names no rank. Others pass unchanged.
Error on_rank(const Error& fault, int rank, const std::string& host);

}  // namespace hpctrain::cluster
