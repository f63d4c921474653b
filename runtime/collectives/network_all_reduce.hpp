#pragma once

#include <vector>

#include "core/services.hpp"
#include "runtime/cluster/mpi.hpp"
#include "runtime/collectives/host_span.hpp"

namespace hpctrain::collectives {

/// All-reduces one buffer at a time by point-to-point messages, in a fixed order and without allocating.
///
/// This is Rabenseifner's algorithm with mixed radices. The ranks form a grid, reduce-scatter along each of its
/// dimensions in turn, and then all-gather in the reverse order. So each rank sends under twice the buffer, in a few
/// rounds.
class NetworkAllReduce {
 public:
  /// `members` are ranks of `communicator`, listed alike on all, and this is `members[place]`. All-reduces that are
  /// under way at once need different tags.
  NetworkAllReduce(MPI_Comm communicator, const std::vector<int>& members, int place, int tag, size_t largest_bytes);

  /// The previous all-reduce must be done.
  void start(const HostSpan& buffer);
  /// It never blocks, and returns whether a round has ended.
  bool advance();
  bool done() const { return round_ == 2 * dimensions_.size(); }

 private:
  struct Dimension {
    std::vector<int> ranks;
    size_t place = 0;  ///< of this rank
    HostSpan whole;    ///< what these ranks reduce-scatter

    HostSpan part(size_t index) const { return whole.part(index, ranks.size()); }
  };

  void post_round();
  std::byte* inbox_for(const Dimension& dimension, size_t sender) const;

  MPI_Comm communicator_;
  int tag_;
  std::vector<Dimension> dimensions_;
  size_t round_ = 0;
  std::vector<MPI_Request> requests_;
  Memory inbox_;
};

}  // namespace hpctrain::collectives
