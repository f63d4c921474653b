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
// A rank that is polling answers within this. The waiter would yield, which on a shared core costs a whole time slice.
constexpr cluster::Seconds time_to_spin = std::chrono::microseconds(50);

/// The ranks that share memory with each other, ascending. One that could not share is a host of its own.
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

/// Sums are cut into pieces, which pass in order through three stages. The ranks of a host sum a piece, each owner one
/// part; the owners of the same part sum it over the hosts; and each then gives it to the ranks of its host. Every
/// value is thus summed in one place, so all ranks get the same bits.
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

  // Each wait ends with any progress, since a long one polls too seldom to keep a sum moving.
  void join() override {
    while (spread_ < pieces_.size()) {
      bool moved = false;
      for (const auto start = cluster::Clock::now(); !moved && cluster::time_since(start) < time_to_spin;)
        moved = advance();
      waiter_.wait_until("the other ranks' gradients", [this, moved] { return moved || advance(); });
    }
    pieces_.clear();
    reduced_ = sent_ = summed_ = spread_ = 0;
  }

 private:
  void start(const ReduceBuffer& whole) {
    const size_t piece_bytes = owners_ * largest_part_bytes;
    for (size_t offset = 0; offset < whole.bytes.size(); offset += piece_bytes)
      pieces_.push_back(whole.window(offset, piece_bytes));
  }

  /// Returns whether anything moved. Later stages come first, while their values are still in the caches.
  bool advance() {
    const auto progress = [this] { return host_.moves() + reduced_ + sent_ + summed_ + spread_; };
    const uint64_t before = progress();
    if (spread_ < summed_ && host_.spread(pieces_[spread_])) ++spread_;
    if (reduced_ < pieces_.size() && host_.reduce(pieces_[reduced_])) ++reduced_;
    if (sent_ < std::min(reduced_, summed_ + pieces_on_network)) {
      network_for(sent_).start(pieces_[sent_].part(local_rank_, owners_));
      ++sent_;
    }
    bool round_ended = false;
    for (NetworkAllReduce& sum : network_) round_ended |= sum.advance();
    if (summed_ < sent_ && network_for(summed_).done()) ++summed_;
    return round_ended || progress() != before;
  }

  NetworkAllReduce& network_for(size_t piece) { return network_[piece % pieces_on_network]; }

  cluster::Communicator communicator_;
  Waiter& waiter_;
  int local_rank_;
  int owners_;  ///< on each host
  HostExchange host_;
  std::vector<NetworkAllReduce> network_;
  std::vector<ReduceBuffer> pieces_;                         ///< since the last join
  size_t reduced_ = 0, sent_ = 0, summed_ = 0, spread_ = 0;  ///< how many of them have got that far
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
