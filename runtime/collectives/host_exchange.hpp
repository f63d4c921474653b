#pragma once

#include <atomic>
#include <cstdint>

#include "core/services.hpp"
#include "runtime/collectives/host_span.hpp"

namespace hpctrain::collectives {

/// Does reduce-scatter and all-gather among the ranks of a host, through a ring of shared memory that is small enough
/// to stay in the caches.
///
/// The host's first `owners` ranks each own one part of the buffer. Neither call blocks: each does what it can, and
/// returns whether this rank has finished. Until then it must be called again with the same buffer.
class HostExchange {
 public:
  /// Returns the size of the shared memory for a host with `ranks` ranks.
  static size_t shared_bytes(int ranks);

  /// `shared` starts as zeros. A rank that is alone needs none.
  HostExchange(NodeMemory shared, int owners);

  /// Leaves each owner with the host's sum of its part. It adds the ranks in a fixed order.
  bool reduce_scatter(const HostSpan& buffer);
  /// Copies each owner's part to the other ranks.
  bool all_gather(const HostSpan& buffer);
  /// This count grows with every step of progress.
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
  bool run_rounds(Ring& ring, const HostSpan& buffer, const Write& write, const Read& read);

  Memory memory_;
  int rank_, ranks_, owners_;
  size_t cell_bytes_;
  Ring reducing_, gathering_;
  uint64_t moves_ = 0;
};

}  // namespace hpctrain::collectives
