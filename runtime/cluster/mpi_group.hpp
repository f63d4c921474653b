#pragma once

#include <algorithm>
#include <exception>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "core/services.hpp"
#include "runtime/cluster/monitor.hpp"
#include "runtime/cluster/mpi.hpp"
#include "runtime/cluster/node_memory.hpp"

namespace hpctrain::cluster {

/// Thrown on the other ranks when one has failed. That one prints the fault.
class FailedElsewhere : public std::exception {
 public:
  explicit FailedElsewhere(ExitCode code) : code_(code) {}
  ExitCode code() const { return code_; }

 private:
  ExitCode code_;
};

/// The ranks of a communicator. Each call starts with a barrier that all-reduces whether any rank has failed. `fail`
/// joins that barrier, so a rank may throw anywhere without leaving the others waiting.
class MpiGroup final : public RankGroup {
 public:
  /// It does not own `communicator`.
  explicit MpiGroup(MPI_Comm communicator);
  /// Splits the job's ranks, all of which call it. `members` are the ranks of this subgroup, ascending. The subgroup
  /// shares the job's monitor.
  MpiGroup(MpiGroup& job, std::vector<int> members);

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  std::vector<std::string> all_gather(std::string_view mine) override;
  std::string broadcast(std::string_view bytes) override;
  void barrier() override;
  void note_progress() override { monitor_.note_progress(); }
  NodePlace node_place() const override { return place_among(neighbours_, rank_); }
  NodeMemory share_memory(size_t bytes) override { return share_node_memory(bytes, neighbours_, *this); }

  /// Every rank's number in the job.
  const std::vector<int>& members() const { return members_; }
  int rank_in_job() const { return members_[rank_]; }
  /// Every rank's host name.
  const std::vector<std::string>& hosts() const { return hosts_; }
  /// The ranks that share memory with this one, ascending. This rank's place among them is its local rank.
  const std::vector<int>& neighbours() const { return neighbours_; }
  /// Returns a duplicate communicator, for traffic that must not mix with the group's own.
  Communicator duplicate();
  Monitor& monitor() { return monitor_; }

  /// Ends the job with this rank's fault or that of a lower rank, printed once. Returns the exit code of all ranks; but
  /// if the others do not reach a barrier within seconds, it aborts them.
  ExitCode fail(const Error& fault);
  /// Makes the other ranks throw FailedElsewhere, as `fail` does, but prints nothing unless it aborts. The group can be
  /// used again afterwards.
  void withdraw(const Error& fault);
  /// This is `withdraw` for a fault that the job survives, so it waits as long as any barrier does.
  void withdraw_patiently(const Error& fault);

 private:
  struct FaultState;

  FaultState fault_state_of(const Error& fault) const;
  FaultState share_fault_or_abort(const Error& fault);
  MPI_Request start_fault_all_reduce(FaultState& state);
  void finish(MPI_Request request);

  Communicator split_;  ///< owned by a subgroup
  MPI_Comm communicator_;
  int rank_ = 0;
  int size_ = 0;
  std::optional<Monitor> owned_monitor_;  ///< empty in a subgroup
  Monitor& monitor_;
  std::vector<int> members_;
  std::vector<std::string> hosts_;
  std::vector<int> neighbours_;
};

/// All-gathers `mine`, which must be trivially copyable.
template <typename T>
std::vector<T> gather_values(RankGroup& ranks, const T& mine) {
  std::vector<T> values;
  for (const std::string& bytes : ranks.all_gather({reinterpret_cast<const char*>(&mine), sizeof(T)})) {
    bytes.copy(reinterpret_cast<char*>(&values.emplace_back()), sizeof(T));
  }
  return values;
}

inline bool on_any_rank(RankGroup& ranks, bool holds) {
  return std::ranges::max(gather_values(ranks, static_cast<int>(holds))) != 0;
}

/// Broadcasts rank 0's `value`, which must be trivially copyable.
template <typename T>
T broadcast_value(RankGroup& ranks, T value) {
  char* bytes = reinterpret_cast<char*>(&value);
  ranks.broadcast({bytes, sizeof(T)}).copy(bytes, sizeof(T));
  return value;
}

}  // namespace hpctrain::cluster
