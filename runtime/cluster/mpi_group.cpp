#include "runtime/cluster/mpi_group.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <numeric>

#include "core/log.hpp"

namespace hpctrain::cluster {
namespace {

constexpr int64_t exit_codes = 256;
constexpr int64_t no_fault = INT64_MAX;
constexpr Seconds time_to_join_barrier{3};
// MPI's counts are ints.
constexpr size_t largest_message = size_t{1} << 30;

std::string host_name() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::vector<int> ranks_sharing_memory(MPI_Comm communicator, int rank) {
  const auto node = Communicator::make([&](MPI_Comm* made) {
    HPCTRAIN_MPI(MPI_Comm_split_type(communicator, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, made));
  });
  int size = 0;
  HPCTRAIN_MPI(MPI_Comm_size(node.get(), &size));
  std::vector<int> members(size);
  HPCTRAIN_MPI(MPI_Allgather(&rank, 1, MPI_INT, members.data(), 1, MPI_INT, node.get()));
  return members;
}

}  // namespace

/// Every barrier all-reduces this with MPI_MIN, which finds the lowest rank that has failed.
struct MpiGroup::FaultState {
  int64_t fault = no_fault;  ///< the failed rank times `exit_codes`, plus its exit code
  int64_t all_failed = 0;

  ExitCode code() const { return static_cast<ExitCode>(fault % exit_codes); }
};

MpiGroup::MpiGroup(MPI_Comm communicator)
    : communicator_(communicator), monitor_(owned_monitor_.emplace(communicator)) {
  HPCTRAIN_MPI(MPI_Comm_rank(communicator, &rank_));
  HPCTRAIN_MPI(MPI_Comm_size(communicator, &size_));
  members_.resize(size_);
  std::iota(members_.begin(), members_.end(), 0);
  hosts_ = all_gather(host_name());
  monitor_.set_hosts(hosts_);
  // The split has no non-blocking form, but it is unlikely to hang, as every rank has just joined an all-gather.
  neighbours_ = ranks_sharing_memory(communicator, rank_);
}

MpiGroup::MpiGroup(MpiGroup& job, std::vector<int> members)
    : communicator_(MPI_COMM_NULL),
      rank_(place_among(members, job.rank_).rank),
      size_(static_cast<int>(members.size())),
      monitor_(job.monitor_),
      members_(std::move(members)) {
  for (int rank = 0; rank < size_; ++rank) {
    hosts_.push_back(job.hosts_[members_[rank]]);
    if (std::ranges::binary_search(job.neighbours_, members_[rank])) neighbours_.push_back(rank);
  }
  job.barrier();  // MPI_Comm_split blocks with no deadline, so all ranks must be here first.
  split_ = Communicator::make(
      [&](MPI_Comm* made) { HPCTRAIN_MPI(MPI_Comm_split(job.communicator_, members_.front(), rank_, made)); });
  communicator_ = split_.get();
}

std::vector<std::string> MpiGroup::all_gather(std::string_view mine) {
  barrier();
  const uint64_t length = mine.size();
  std::vector<uint64_t> lengths(size_);
  MPI_Request request = MPI_REQUEST_NULL;
  HPCTRAIN_MPI(MPI_Iallgather(&length, 1, MPI_UINT64_T, lengths.data(), 1, MPI_UINT64_T, communicator_, &request));
  finish(request);
  const uint64_t total = std::accumulate(lengths.begin(), lengths.end(), uint64_t{0});
  if (total > INT_MAX) throw Error(ExitCode::failure, "the ranks have more than 2 GiB to tell each other");

  const std::vector<int> counts(lengths.begin(), lengths.end());
  std::vector<int> starts(size_);
  std::exclusive_scan(counts.begin(), counts.end(), starts.begin(), 0);
  std::string all(total, '\0');
  HPCTRAIN_MPI(MPI_Iallgatherv(mine.data(), counts[rank_], MPI_BYTE, all.data(), counts.data(), starts.data(), MPI_BYTE,
                               communicator_, &request));
  finish(request);
  std::vector<std::string> pieces(size_);
  for (int rank = 0; rank < size_; ++rank) pieces[rank] = all.substr(starts[rank], counts[rank]);
  return pieces;
}

std::string MpiGroup::broadcast(std::string_view bytes) {
  barrier();
  uint64_t length = bytes.size();
  MPI_Request request = MPI_REQUEST_NULL;
  HPCTRAIN_MPI(MPI_Ibcast(&length, 1, MPI_UINT64_T, 0, communicator_, &request));
  finish(request);
  std::string copy = rank_ == 0 ? std::string(bytes) : std::string(length, '\0');
  for (size_t start = 0; start < length; start += largest_message) {
    const auto count = static_cast<int>(std::min(largest_message, length - start));
    HPCTRAIN_MPI(MPI_Ibcast(&copy[start], count, MPI_BYTE, 0, communicator_, &request));
    finish(request);
  }
  return copy;
}

void MpiGroup::barrier() {
  FaultState state;
  finish(start_fault_all_reduce(state));
  if (state.fault != no_fault) throw FailedElsewhere(state.code());
}

Communicator MpiGroup::duplicate() {
  barrier();
  return Communicator::make([&](MPI_Comm* made) {
    MPI_Request request = MPI_REQUEST_NULL;
    HPCTRAIN_MPI(MPI_Comm_idup(communicator_, made, &request));
    finish(request);
  });
}

ExitCode MpiGroup::fail(const Error& fault) {
  const FaultState state = share_fault_or_abort(fault);
  if (state.fault / exit_codes == rank_)
    log::error(state.all_failed != 0 ? fault : on_rank(fault, rank_, hosts_[rank_]));
  return state.code();
}

void MpiGroup::withdraw(const Error& fault) { share_fault_or_abort(fault); }

void MpiGroup::withdraw_patiently(const Error& fault) {
  FaultState state = fault_state_of(fault);
  finish(start_fault_all_reduce(state));
}

MpiGroup::FaultState MpiGroup::fault_state_of(const Error& fault) const {
  return {rank_ * exit_codes + static_cast<int>(fault.code()), 1};
}

MpiGroup::FaultState MpiGroup::share_fault_or_abort(const Error& fault) {
  FaultState state = fault_state_of(fault);
  MPI_Request request = start_fault_all_reduce(state);
  if (!monitor_.wait_briefly(time_to_join_barrier, [&] { return has_finished(request); })) monitor_.abort_job(fault);
  return state;
}

MPI_Request MpiGroup::start_fault_all_reduce(FaultState& state) {
  MPI_Request request = MPI_REQUEST_NULL;
  HPCTRAIN_MPI(MPI_Iallreduce(MPI_IN_PLACE, &state, 2, MPI_INT64_T, MPI_MIN, communicator_, &request));
  return request;
}

void MpiGroup::finish(MPI_Request request) {
  monitor_.wait_until("the other ranks", [&] { return has_finished(request); });
}

}  // namespace hpctrain::cluster
