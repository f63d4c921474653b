#pragma once

#include <atomic>
#include <cstdint>

#include "core/services.hpp"
#include "runtime/collectives/reduce_buffer.hpp"

namespace hpctrain::collectives {

/// Moves reduce buffers between the ranks of a host through a small ring of shared memory, which stays in the caches.
///
/// The host's first `owners` ranks each own one of that many parts of a reduce buffer. Neither call blocks: each does
/// what it can, and returns whether this rank is done with the reduce buffer. Until then it must be called with the
/// same one.
class HostExchange {
 public:
  /// What the ranks of a host share, if it has `ranks`.
  static size_t shared_bytes(int ranks);

  /// `shared` starts as zeros. A rank that is alone needs none.
  HostExchange(NodeMemory shared, int owners);

  /// Leaves each owner with the host's sum of its part. It adds the ranks in a fixed order.
  bool reduce(const ReduceBuffer& reduce_buffer);
  /// Gives each owner's part to the other ranks.
  bool spread(const ReduceBuffer& reduce_buffer);
  /// Grows whenever something has moved.
  uint64_t moves() const { return moves_; }

 private:
  /// How many rounds a rank has written and read, since the start.
  struct alignas(128) Counts {
    std::atomic<uint64_t> written, read;
  };
  struct Ring {
    Counts* counts = nullptr;  ///< by rank
    std::byte* cells = nullptr;
    uint64_t first_round = 0;  ///< of the present reduce buffer
  };

  template <typename Write, typename Read>
  bool turn(Ring& ring, const ReduceBuffer& reduce_buffer, const Write& write, const Read& read);

  Memory memory_;
  int rank_, ranks_, owners_;
  size_t cell_bytes_;
  Ring reducing_, spreading_;
  uint64_t moves_ = 0;
};

}  // namespace hpctrain::collectives
