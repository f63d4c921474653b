#include "runtime/collectives/host_exchange.hpp"

#include <algorithm>
#include <utility>

#include "core/shape.hpp"

// In one round each rank moves one cell of every part. Each slot of the ring holds one round.

namespace hpctrain::collectives {
namespace {

static_assert(std::atomic<uint64_t>::is_always_lock_free, "other processes use the counts too");

constexpr size_t ring_slots = 4;

size_t cell_bytes_among(int ranks) {
  constexpr int64_t round_bytes = 256 << 10;
  constexpr int64_t page = 4096;
  return round_up(ceil_div(round_bytes, ranks), page);
}

void copy_to(std::byte* cell, const HostSpan& window) { std::copy_n(window.bytes.data(), window.bytes.size(), cell); }

}  // namespace

size_t HostExchange::shared_bytes(int ranks) {
  return ranks * (2 * sizeof(Counts) + ring_slots * (ranks + 1) * cell_bytes_among(ranks));
}

HostExchange::HostExchange(NodeMemory shared, int owners)
    : memory_(std::move(shared.memory)),
      rank_(shared.sharers.rank),
      ranks_(shared.sharers.ranks),
      owners_(owners),
      cell_bytes_(cell_bytes_among(ranks_)) {
  if (ranks_ == 1) return;
  gathering_.counts = reinterpret_cast<Counts*>(memory_.get());
  reducing_.counts = gathering_.counts + ranks_;
  gathering_.cells = reinterpret_cast<std::byte*>(reducing_.counts + ranks_);
  reducing_.cells = gathering_.cells + ring_slots * owners_ * cell_bytes_;
}

/// `write` and `read` take a slot, and a function that returns this round's slice of an owner's part.
template <typename Write, typename Read>
bool HostExchange::run_rounds(Ring& ring, const HostSpan& buffer, const Write& write, const Read& read) {
  if (ranks_ == 1) return true;
  const uint64_t end = ring.first_round + ceil_div(buffer.part(0, owners_).bytes.size(), cell_bytes_);
  const auto take = [&](std::atomic<uint64_t>& count, const auto& move) {
    const uint64_t round = count;
    move(round % ring_slots, [&](int owner) {
      return buffer.part(owner, owners_).window((round - ring.first_round) * cell_bytes_, cell_bytes_);
    });
    count.store(round + 1, std::memory_order_release);
    ++moves_;
  };
  const auto on_all_ranks = [&](const auto& holds) { return std::all_of(ring.counts, ring.counts + ranks_, holds); };

  for (Counts& mine = ring.counts[rank_]; mine.read < end;) {
    if (mine.written < end && on_all_ranks([&](const Counts& its) { return its.read + ring_slots > mine.written; })) {
      take(mine.written, write);
    } else if (on_all_ranks([&](const Counts& its) { return its.written > mine.read; })) {
      take(mine.read, read);
    } else {
      return false;
    }
  }
  ring.first_round = end;
  return true;
}

bool HostExchange::reduce_scatter(const HostSpan& buffer) {
  const auto cell = [this](size_t slot, int writer, int owner) {
    return reducing_.cells + ((slot * ranks_ + writer) * owners_ + owner) * cell_bytes_;
  };
  const auto write = [&](size_t slot, const auto& window_of) {
    for (int owner = 0; owner < owners_; ++owner) {
      if (owner != rank_) copy_to(cell(slot, rank_, owner), window_of(owner));
    }
  };
  const auto read = [&](size_t slot, const auto& window_of) {
    if (rank_ >= owners_) return;
    const HostSpan own = window_of(rank_);
    for (int writer = 0; writer < ranks_; ++writer) {
      if (writer != rank_) own.add(cell(slot, writer, rank_));
    }
  };
  return run_rounds(reducing_, buffer, write, read);
}

bool HostExchange::all_gather(const HostSpan& buffer) {
  const auto cell = [this](size_t slot, int owner) {
    return gathering_.cells + (slot * owners_ + owner) * cell_bytes_;
  };
  const auto write = [&](size_t slot, const auto& window_of) {
    if (rank_ < owners_) copy_to(cell(slot, rank_), window_of(rank_));
  };
  const auto read = [&](size_t slot, const auto& window_of) {
    for (int owner = 0; owner < owners_; ++owner) {
      const std::span window = window_of(owner).bytes;
      if (owner != rank_) std::copy_n(cell(slot, owner), window.size(), window.data());
    }
  };
  return run_rounds(gathering_, buffer, write, read);
}

}  // namespace hpctrain::collectives
