// Runs on 12 ranks, some of which pretend to be on several hosts.
#include "runtime/collectives/mpi_collective.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <algorithm>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

namespace {
int pretended_host = 0;
}

extern "C" int MPI_Comm_split_type(MPI_Comm comm, int /*split_type*/, int key, MPI_Info /*info*/, MPI_Comm* newcomm) {
  return PMPI_Comm_split(comm, pretended_host, key, newcomm);
}

namespace hpctrain::collectives::test {
namespace {

/// Runs `body(ranks)` on the first ranks, one for each letter of `hosts`.
void on_hosts(std::string_view hosts, const std::function<void(cluster::MpiGroup&)>& body) {
  static const cluster::MpiSession session;
  static cluster::MpiGroup world(session.world());
  ASSERT_GE(world.size(), std::ssize(hosts));
  SCOPED_TRACE(testing::Message() << "rank " << world.rank() << " of " << hosts);
  const bool takes_part = world.rank() < std::ssize(hosts);
  const auto team = cluster::Communicator::make(
      [&](MPI_Comm* made) { HPCTRAIN_MPI(MPI_Comm_split(session.world(), takes_part ? 0 : 1, 0, made)); });
  if (takes_part) {
    pretended_host = static_cast<unsigned char>(hosts[world.rank()]);
    cluster::MpiGroup ranks(team.get());
    body(ranks);
  }
  world.barrier();
}

// Whole numbers, whose sum is exact in any order, with a period that divides no part or cell. Each rank adds a
// different power of two, so none can stand in for another.
template <typename T>
std::vector<T> tagged(size_t count, int multiple) {
  std::vector<T> values(count);
  for (size_t index = 0; index < count; ++index) values[index] = static_cast<T>(multiple * (index % 1021 + 1));
  return values;
}

void expect_exact_sums(Collective& collective, const cluster::MpiGroup& ranks, const std::vector<size_t>& counts) {
  std::vector<std::vector<float>> floats;
  std::vector<std::vector<double>> doubles;
  for (const size_t count : counts) {
    collective.start_all_reduce(floats.emplace_back(tagged<float>(count, 1 << ranks.rank())));
    collective.start_all_reduce(doubles.emplace_back(tagged<double>(count % 1000, 1 << ranks.rank())));
    // The ranks need not poll alike.
    if (ranks.rank() % 2 == 0) collective.poll();
  }
  collective.join();
  const int all = (1 << ranks.size()) - 1;
  for (const auto& sums : floats) EXPECT_TRUE(sums == tagged<float>(sums.size(), all)) << sums.size();
  for (const auto& sums : doubles) EXPECT_TRUE(sums == tagged<double>(sums.size(), all)) << sums.size();
}

TEST(MpiCollective, AllReducesAnySizeOnAnyLayoutOfHosts) {
  for (const char* hosts : {"a", "aa", "aaaaa", "ab", "aaab", "abab", "baabbccc", "abcdefghijk", "abcdefghijkl"}) {
    on_hosts(hosts, [](cluster::MpiGroup& ranks) {
      const auto collective = make_mpi_collective(ranks);
      expect_exact_sums(*collective, ranks, {0, 1, 15, 17, 200'003, 64, 999});
      expect_exact_sums(*collective, ranks, {});
      expect_exact_sums(*collective, ranks, {5, 70'001});
    });
  }
}

TEST(MpiCollective, AllReducesMorePiecesThanThePipelineHolds) {
  for (const char* hosts : {"aa", "aba", "aabb"}) {
    on_hosts(hosts,
             [](cluster::MpiGroup& ranks) { expect_exact_sums(*make_mpi_collective(ranks), ranks, {5'500'001}); });
  }
}

TEST(MpiCollective, GivesAllRanksTheSameBitsEveryTime) {
  on_hosts("aaabbbccc", [](cluster::MpiGroup& ranks) {
    std::mt19937 random(ranks.rank());
    std::vector<float> own(100'000);
    std::ranges::generate(own, [&] { return std::normal_distribution<float>()(random); });
    const auto collective = make_mpi_collective(ranks);
    std::vector<std::string> results;
    for (int attempt = 0; attempt < 4; ++attempt) {
      std::vector<float> sums = own;
      collective->start_all_reduce(sums);
      // Some ranks get ahead of the others.
      if (ranks.rank() % 3 == attempt) collective->poll();
      ranks.barrier();
      collective->join();
      for (std::string& bytes : ranks.all_gather({reinterpret_cast<char*>(sums.data()), sums.size() * sizeof(float)}))
        results.push_back(std::move(bytes));
    }
    EXPECT_EQ(std::ranges::count(results, results.front()), std::ssize(results));
  });
}

TEST(MpiCollective, PollingAloneCompletesAnAllReduce) {
  on_hosts("aabb", [](cluster::MpiGroup& ranks) {
    const auto collective = make_mpi_collective(ranks);
    std::vector<float> sums = tagged<float>(300'000, 1);
    const std::vector<float> expected = tagged<float>(sums.size(), ranks.size());
    collective->start_all_reduce(sums);
    for (int polls = 0; polls < 10'000 && cluster::on_any_rank(ranks, sums != expected); ++polls) collective->poll();
    EXPECT_TRUE(sums == expected);
    collective->join();
  });
}

TEST(MpiCollective, AHostWithoutSharedMemoryUsesMessages) {
  on_hosts("aaabb", [](cluster::MpiGroup& ranks) {
    rlimit before{};
    getrlimit(RLIMIT_FSIZE, &before);
    const rlimit small{ranks.rank() == 0 ? 4096 : before.rlim_cur, before.rlim_max};
    setrlimit(RLIMIT_FSIZE, &small);
    const int sharers = ranks.share_memory(1 << 20).sharers.ranks;
    const auto collective = make_mpi_collective(ranks);
    setrlimit(RLIMIT_FSIZE, &before);
    EXPECT_EQ(sharers, ranks.rank() < 3 ? 1 : 2);
    expect_exact_sums(*collective, ranks, {3, 200'003});
  });
}

}  // namespace
}  // namespace hpctrain::collectives::test
