#include "runtime/collectives/mpi_collective.hpp"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "runtime/collectives/host_exchange.hpp"
#include "runtime/collectives/network_all_reduce.hpp"

namespace hpctrain::collectives {
namespace {

constexpr size_t largest_part_bytes = size_t{2} << 20;
constexpr int pieces_on_network = 4;
// A rank that is polling answers within this time. The waiter would yield, which on a shared core costs a time slice.
constexpr cluster::Seconds time_to_spin = std::chrono::microseconds(50);

/// The ranks that share memory with each other, ascending. A rank that could not share counts as a host of its own.
using Hosts = std::map<int, std::vector<int>>;

Hosts find_hosts(const NodePlace& sharers, cluster::MpiGroup& ranks) {
  Hosts hosts;
  int rank = 0;
  for (const int first : cluster::gather_values(ranks, sharers.ranks > 1 ? ranks.neighbours().front() : ranks.rank()))
    hosts[first].push_back(rank++);
  return hosts;
}

int fewest_ranks(const Hosts& hosts) {
  size_t fewest = hosts.begin()->second.size();
  for (const auto& [first, members] : hosts) fewest = std::min(fewest, members.size());
  return static_cast<int>(fewest);
}

/// This is a hierarchical all-reduce, pipelined over pieces of the buffer. Each piece goes through a reduce-scatter
/// within the host, an all-reduce of each part across the hosts, and an all-gather within the host. Every value is thus
/// summed on one rank, so all ranks get the same bits.
class MpiCollective final : public Collective {
 public:
  MpiCollective(NodeMemory shared, const Hosts& hosts, cluster::MpiGroup& ranks)
      : communicator_(ranks.duplicate()),
        waiter_(ranks.monitor()),
        local_rank_(shared.sharers.rank),
        owners_(fewest_ranks(hosts)),
        host_(std::move(shared), owners_) {
    std::vector<int> members;
    for (const auto& [first, neighbours] : hosts) {
      if (local_rank_ < owners_) members.push_back(neighbours[local_rank_]);
    }
    const int place = cluster::place_among(members, ranks.rank()).rank;
    for (int tag = 0; tag < pieces_on_network; ++tag)
      network_.emplace_back(communicator_.get(), members, place, tag, largest_part_bytes);
  }

  void start_all_reduce(std::span<float> values) override { start({std::as_writable_bytes(values), false}); }
  void start_all_reduce(std::span<double> values) override { start({std::as_writable_bytes(values), true}); }

  void poll() override {
    while (advance()) {
    }
  }

  // Each wait ends on any progress, since a long wait polls too seldom to keep an all-reduce moving.
  void join() override {
    while (gathered_ < pieces_.size()) {
      bool moved = false;
      for (const auto start = cluster::Clock::now(); !moved && cluster::time_since(start) < time_to_spin;)
        moved = advance();
      waiter_.wait_until("the other ranks' gradients", [this, moved] { return moved || advance(); });
    }
    pieces_.clear();
    scattered_ = sent_ = all_reduced_ = gathered_ = 0;
  }

 private:
  void start(const HostSpan& whole) {
    const size_t piece_bytes = owners_ * largest_part_bytes;
    for (size_t offset = 0; offset < whole.bytes.size(); offset += piece_bytes)
      pieces_.push_back(whole.window(offset, piece_bytes));
  }

  /// Returns whether anything moved. Later stages come first, while their values are still in the caches.
  bool advance() {
    const auto progress = [this] { return host_.moves() + scattered_ + sent_ + all_reduced_ + gathered_; };
    const uint64_t before = progress();
    if (gathered_ < all_reduced_ && host_.all_gather(pieces_[gathered_])) ++gathered_;
    if (scattered_ < pieces_.size() && host_.reduce_scatter(pieces_[scattered_])) ++scattered_;
    if (sent_ < std::min(scattered_, all_reduced_ + pieces_on_network)) {
      network_for(sent_).start(pieces_[sent_].part(local_rank_, owners_));
      ++sent_;
    }
    bool round_ended = false;
    for (NetworkAllReduce& all_reduce : network_) round_ended |= all_reduce.advance();
    if (all_reduced_ < sent_ && network_for(all_reduced_).done()) ++all_reduced_;
    return round_ended || progress() != before;
  }

  NetworkAllReduce& network_for(size_t piece) { return network_[piece % pieces_on_network]; }

  cluster::Communicator communicator_;
  Waiter& waiter_;
  int local_rank_;
  int owners_;  ///< on each host
  HostExchange host_;
  std::vector<NetworkAllReduce> network_;
  std::vector<HostSpan> pieces_;                                      ///< since the last join
  size_t scattered_ = 0, sent_ = 0, all_reduced_ = 0, gathered_ = 0;  ///< how many of them have got that far
};

class SingleRankCollective final : public Collective {
 public:
  void start_all_reduce(std::span<float> /*values*/) override {}
  void start_all_reduce(std::span<double> /*values*/) override {}
  void poll() override {}
  void join() override {}
};

}  // namespace

std::unique_ptr<Collective> make_mpi_collective(cluster::MpiGroup& ranks) {
  NodeMemory shared = ranks.share_memory(HostExchange::shared_bytes(ranks.node_place().ranks));
  const Hosts hosts = find_hosts(shared.sharers, ranks);
  return std::make_unique<MpiCollective>(std::move(shared), hosts, ranks);
}

std::unique_ptr<Collective> make_single_rank_collective() { return std::make_unique<SingleRankCollective>(); }

}  // namespace hpctrain::collectives
