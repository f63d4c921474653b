#include "runtime/collectives/network_all_reduce.hpp"

#include "core/aligned_memory.hpp"

namespace hpctrain::collectives {
namespace {

// A larger radix saves rounds, each of which waits for a poll, but makes the messages many and small.
int next_radix(int ranks) {
  constexpr int longest_wanted = 8;
  for (int radix = longest_wanted; radix > 1; --radix) {
    if (ranks % radix == 0) return radix;
  }
  int radix = longest_wanted;
  while (ranks % radix != 0) ++radix;
  return radix;
}

}  // namespace

NetworkAllReduce::NetworkAllReduce(MPI_Comm communicator, const std::vector<int>& members, int place, int tag,
                                   size_t largest_bytes)
    : communicator_(communicator), tag_(tag) {
  const int count = static_cast<int>(members.size());
  for (int stride = 1; stride < count;) {
    const int length = next_radix(count / stride);
    const int own = place / stride % length;
    Dimension& dimension = dimensions_.emplace_back(Dimension{.place = static_cast<size_t>(own)});
    for (int index = 0; index < length; ++index) dimension.ranks.push_back(members[place + (index - own) * stride]);
    stride *= length;
  }
  // Parts are rounded up, so those of one grid dimension may together be a little larger than the whole.
  if (count > 1) inbox_ = allocate_aligned(largest_bytes + count * HostSpan::cache_line);
  round_ = 2 * dimensions_.size();
}

void NetworkAllReduce::start(const HostSpan& buffer) {
  HostSpan held = buffer;
  for (Dimension& dimension : dimensions_) {
    dimension.whole = held;
    held = dimension.part(dimension.place);
  }
  round_ = 0;
  post_round();
}

bool NetworkAllReduce::advance() {
  if (done()) return false;
  int arrived = 0;
  HPCTRAIN_MPI(MPI_Testall(static_cast<int>(requests_.size()), requests_.data(), &arrived, MPI_STATUSES_IGNORE));
  if (arrived == 0) return false;
  if (round_ < dimensions_.size()) {
    const Dimension& dimension = dimensions_[round_];
    for (size_t sender = 0; sender < dimension.ranks.size(); ++sender) {
      if (sender != dimension.place) dimension.part(dimension.place).add(inbox_for(dimension, sender));
    }
  }
  ++round_;
  post_round();
  return true;
}

void NetworkAllReduce::post_round() {
  requests_.clear();
  if (done()) return;
  const bool scattering = round_ < dimensions_.size();
  const Dimension& dimension = dimensions_[scattering ? round_ : 2 * dimensions_.size() - 1 - round_];
  const auto post = [&](auto call, std::byte* bytes, size_t size, int peer) {
    if (size == 0) return;
    const int status = call(bytes, static_cast<int>(size), MPI_BYTE, peer, tag_, communicator_,
                            &requests_.emplace_back(MPI_REQUEST_NULL));
    cluster::check_mpi(status, "exchanging gradients with another host");
  };
  const std::span own = dimension.part(dimension.place).bytes;
  // Each rank starts with its next neighbour, so that they do not all send to the same one at once.
  for (size_t distance = 1; distance < dimension.ranks.size(); ++distance) {
    const size_t other = (dimension.place + distance) % dimension.ranks.size();
    const std::span theirs = dimension.part(other).bytes;
    const std::span in = scattering ? std::span(inbox_for(dimension, other), own.size()) : theirs;
    const std::span out = scattering ? theirs : own;
    post(MPI_Irecv, in.data(), in.size(), dimension.ranks[other]);
    post(MPI_Isend, out.data(), out.size(), dimension.ranks[other]);
  }
}

std::byte* NetworkAllReduce::inbox_for(const Dimension& dimension, size_t sender) const {
  return inbox_.get() + sender * dimension.part(dimension.place).bytes.size();
}

}  // namespace hpctrain::collectives
