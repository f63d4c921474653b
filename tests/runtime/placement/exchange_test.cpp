#include "runtime/placement/exchange.hpp"

#include <gtest/gtest.h>

#include <barrier>
#include <thread>

#include "tests/runtime/placement/clusters.hpp"

namespace hpctrain::placement::test {
namespace {

struct Meeting {
  explicit Meeting(int size) : everyone(size), messages(size) {}
  std::barrier<> everyone;
  std::vector<std::string> messages;
};

class ThreadRank final : public RankGroup {
 public:
  ThreadRank(Meeting& meeting, int rank) : meeting_(meeting), rank_(rank) {}
  int rank() const override { return rank_; }
  int size() const override { return static_cast<int>(meeting_.messages.size()); }
  void barrier() override { meeting_.everyone.arrive_and_wait(); }
  std::string broadcast(std::string_view bytes) override { return all_gather(bytes)[0]; }
  std::vector<std::string> all_gather(std::string_view mine) override {
    barrier();
    meeting_.messages[rank_] = mine;
    barrier();
    return meeting_.messages;
  }

 private:
  Meeting& meeting_;
  int rank_;
};

TEST(Exchange, AllRanksLearnTheSameAndEachViewOfAHostIsSentOnce) {
  Machine first = machine(1, 4);
  first.cards[3].occupied = true;
  first.cards[1].fault = "GPU is lost";
  Cluster truth;
  truth.add(1, first, 2, qsub + visible("3,2,0")).add(2, confined(machine(2, 4), {1}), 1, qsub, "0");
  truth.add(2, confined(machine(2, 4), {2}), 1, qsub + Variables{{"SGE_HGR_gpu", "2"}}, "16-31");
  const Placement expected = truth.place();
  ASSERT_EQ(cards_of(expected), (std::vector{3, 2, 1, 2}));

  Meeting meeting(4);
  std::vector<ClusterFacts> learnt(4);
  std::vector<std::jthread> threads(4);
  for (int rank = 0; rank < 4; ++rank) {
    threads[rank] = std::jthread([&, rank] {
      ThreadRank group(meeting, rank);
      RankFacts mine = truth.ranks[rank];
      const std::vector<std::string> reserved = std::exchange(mine.reserved, {});
      Machine seen = truth.machine_of(rank);
      // Free memory moves between two ranks' readings.
      seen.cards[0].free_bytes -= rank == 1 ? 4096 : 0;
      learnt[rank] = exchange_facts(group, mine, seen);
      EXPECT_EQ(meeting.messages[rank].empty(), rank == 1);
      exchange_reservations(group, reserved, learnt[rank]);
    });
  }
  threads.clear();
  for (const ClusterFacts& cluster : learnt) {
    EXPECT_EQ(cluster.machines.size(), 3);
    EXPECT_EQ(cards_of(place_on_gpus(cluster, {})), cards_of(expected));
    EXPECT_EQ(lines_of(place_on_gpus(cluster, {})), lines_of(expected));
  }
}

}  // namespace
}  // namespace hpctrain::placement::test
