#pragma once

#include <array>
#include <barrier>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "core/aligned_memory.hpp"
#include "core/single_rank.hpp"

namespace hpctrain::support {

/// A rank that is a thread of `run_on_ranks`.
class ThreadRank : public RankGroup {
 public:
  ThreadRank(int rank, std::vector<std::string>& board, std::barrier<>& meeting)
      : rank_(rank), board_(board), meeting_(meeting) {}

  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(board_.size()); }
  std::vector<std::string> all_gather(std::string_view mine) override {
    board_[rank_] = mine;
    barrier();
    std::vector<std::string> all = board_;
    barrier();
    return all;
  }
  std::string broadcast(std::string_view bytes) override { return all_gather(bytes).front(); }
  void barrier() override { meeting_.arrive_and_wait(); }
  NodePlace node_place() const override { return {rank_, size()}; }
  NodeMemory share_memory(size_t bytes) override {
    using Block = std::shared_ptr<std::byte>;
    const Block mine = rank_ == 0 ? Block(allocate_aligned(bytes)) : nullptr;
    const std::array<const Block*, 1> here{&mine};
    std::array<const Block*, 1> there{};
    broadcast({reinterpret_cast<const char*>(&here), sizeof(here)})
        .copy(reinterpret_cast<char*>(&there), sizeof(there));
    const Block block = *there[0];
    barrier();
    return {Memory(block.get(), [block](std::byte*) {}), node_place()};
  }

 private:
  int rank_;
  std::vector<std::string>& board_;
  std::barrier<>& meeting_;
};

/// Runs `body` on `count` ranks at once. It must not throw.
inline void run_on_ranks(int count, const std::function<void(RankGroup&)>& body) {
  std::vector<std::string> board(count);
  std::barrier<> meeting(count);
  std::vector<std::jthread> threads(count);
  for (int rank = 0; rank < count; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      ThreadRank group(rank, board, meeting);
      body(group);
      meeting.arrive_and_drop();
    });
  }
}

}  // namespace hpctrain::support
