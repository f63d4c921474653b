#pragma once

#include <atomic>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/gpusim/device/machine.hpp"

namespace gpusim {

/// What every rank must agree on about one collective.
struct Collective {
  std::uint64_t count;
  int type;
  std::uint64_t captured;  ///< As in AllReduce.

  bool operator==(const Collective&) const = default;
};

/// How the ranks of one communicator meet: through files in the state folder. Nothing here blocks.
/// Collectives are numbered from 1. A rank publishes one only after it has finished the one before.
class Exchange {
 public:
  Exchange(const std::string& id, int rank, int ranks, const Gpu& gpu);
  Exchange(const Exchange&) = delete;
  ~Exchange();

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }
  /// The same on all ranks, and different for each communicator.
  const std::string& name() const { return path_; }
  bool everyone_joined() const;

  /// Another rank on this rank's GPU, or -1.
  int rank_on_same_gpu() const;

  /// Whether a rank is on a GPU of this host that this process may not open.
  bool has_hidden_peer() const;

  void publish(std::uint64_t number, const Collective& collective, const void* data, std::size_t bytes);
  bool everyone_published(std::uint64_t number) const;
  bool anyone_published(std::uint64_t number) const;
  const Collective& collective_of(int rank, std::uint64_t number) const;
  void fetch(int rank, std::uint64_t number, std::size_t offset, void* data, std::size_t bytes);

 private:
  /// Once a rank can publish n + 2, all have finished n. So two buffers a rank are enough.
  struct RankSlot {
    std::atomic<int> ranks;  // Zero until the rank has joined.
    std::array<unsigned char, 16> uuid;
    std::atomic<std::uint64_t> published;
    Collective collectives[2];
  };

  int buffer(int rank, std::uint64_t number);

  std::string path_;
  int rank_;
  int ranks_;
  RankSlot* slots_;
  std::vector<int> buffers_;
};

}  // namespace gpusim
