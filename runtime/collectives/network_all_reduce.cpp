#include "runtime/collectives/network_all_reduce.hpp"

#include "core/aligned_memory.hpp"

namespace hpctrain::collectives {
namespace {

// A long side saves rounds, each of which waits for a poll, but makes the messages many and small.
int next_side(int ranks) {
  constexpr int longest_wanted = 8;
  for (int side = longest_wanted; side > 1; --side) {
    if (ranks % side == 0) return side;
  }
  int side = longest_wanted;
  while (ranks % side != 0) ++side;
  return side;
}

}  // namespace

NetworkAllReduce::NetworkAllReduce(MPI_Comm communicator, const std::vector<int>& members, int place, int tag,
                                   size_t largest_bytes)
    : communicator_(communicator), tag_(tag) {
  const int count = static_cast<int>(members.size());
  for (int stride = 1; stride < count;) {
    const int length = next_side(count / stride);
    const int own = place / stride % length;
    Side& side = sides_.emplace_back(Side{.place = static_cast<size_t>(own)});
    for (int index = 0; index < length; ++index) side.ranks.push_back(members[place + (index - own) * stride]);
    stride *= length;
  }
  // Parts are rounded up, so those of one side may together be a little larger than the whole.
  if (count > 1) inbox_ = allocate_aligned(largest_bytes + count * ReduceBuffer::cache_line);
  round_ = 2 * sides_.size();
}

void NetworkAllReduce::start(const ReduceBuffer& reduce_buffer) {
  ReduceBuffer held = reduce_buffer;
  for (Side& side : sides_) {
    side.whole = held;
    held = side.part(side.place);
  }
  round_ = 0;
  post_round();
}

bool NetworkAllReduce::advance() {
  if (done()) return false;
  int arrived = 0;
  HPCTRAIN_MPI(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &arrived, MPI_STATUSES_IGNORE));
  if (arrived == 0) return false;
  if (round_ < sides_.size()) {
    const Side& side = sides_[round_];
    for (size_t sender = 0; sender < side.ranks.size(); ++sender) {
      if (sender != side.place) side.part(side.place).add(inbox_for(side, sender));
    }
  }
  ++round_;
  post_round();
  return true;
}

void NetworkAllReduce::post_round() {
  requests_.clear();
  if (done()) return;
  const bool summing = round_ < sides_.size();
  const Side& side = sides_[summing ? round_ : 2 * sides_.size() - 1 - round_];
  const auto post = [&](auto call, std::byte* bytes, size_t size, int peer) {
    if (size == 0) return;
    const int status = call(bytes, static_cast<int>(size), MPI_BYTE, peer, tag_, communicator_,
                            &requests_.emplace_back(MPI_REQUEST_NULL));
    cluster::check_mpi(status, "exchanging gradients with another host");
  };
  const std::span own = side.part(side.place).bytes;
  // Each rank starts with its next neighbour, so that they do not all send to the same one at once.
  for (size_t distance = 1; distance < side.ranks.size(); ++distance) {
    const size_t other = (side.place + distance) % side.ranks.size();
    const std::span theirs = side.part(other).bytes;
    const std::span in = summing ? std::span(inbox_for(side, other), own.size()) : theirs;
    const std::span out = summing ? theirs : own;
    post(MPI_Irecv, in.data(), in.size(), side.ranks[other]);
    post(MPI_Isend, out.data(), out.size(), side.ranks[other]);
  }
}

std::byte* NetworkAllReduce::inbox_for(const Side& side, size_t sender) const {
  return inbox_.get() + sender * side.part(side.place).bytes.size();
}

}  // namespace hpctrain::collectives
