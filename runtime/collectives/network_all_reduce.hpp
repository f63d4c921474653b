#pragma once

#include <vector>

#include "core/services.hpp"
#include "runtime/cluster/mpi.hpp"
#include "runtime/collectives/reduce_buffer.hpp"

namespace hpctrain::collectives {

/// Sums one reduce buffer at a time over some ranks, by messages, in a fixed order and without allocating.
///
/// The ranks form a grid with short sides. Along each side in turn they cut what they hold into parts and sum one each;
/// then they hand the parts back in reverse. So each sends under twice the reduce buffer, in a few rounds of messages.
class NetworkAllReduce {
 public:
  /// `members` are ranks of `communicator`, listed alike on all, and this is `members[place]`. Sums that are under way
  /// at once need different tags.
  NetworkAllReduce(MPI_Comm communicator, const std::vector<int>& members, int place, int tag, size_t largest_bytes);

  /// The last sum must be done.
  void start(const ReduceBuffer& reduce_buffer);
  /// Never blocks. Returns whether a round has ended.
  bool advance();
  bool done() const { return round_ == 2 * sides_.size(); }

 private:
  struct Side {
    std::vector<int> ranks;
    size_t place = 0;    ///< of this rank
    ReduceBuffer whole;  ///< what they cut into parts

    ReduceBuffer part(size_t index) const { return whole.part(index, ranks.size()); }
  };

  void post_round();
  std::byte* inbox_for(const Side& side, size_t sender) const;

  MPI_Comm communicator_;
  int tag_;
  std::vector<Side> sides_;
  size_t round_ = 0;
  std::vector<MPI_Request> requests_;
  Memory inbox_;
};

}  // namespace hpctrain::collectives
