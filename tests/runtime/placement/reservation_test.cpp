#include "runtime/placement/host/reservation.hpp"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <latch>

#include "tests/runtime/placement/clusters.hpp"

namespace hpctrain::placement::test {
namespace {

// Locks are the whole host's, so each test process has names of its own.
std::string own_lock_name() { return fmt::format("test-{}", getpid()); }

Reservation reserve_for(int ranks, int gpus) {
  Cluster cluster;
  cluster.add(1, machine(getpid(), gpus), ranks);
  return reserve_idle_gpus(HostGpus(cluster, group_by_host(cluster)[0], {}));
}

std::pair<Reservation, Reservation> reserve_together(int ranks, int gpus) {
  std::latch start(2);
  const auto job = [&] {
    start.arrive_and_wait();
    return reserve_for(ranks, gpus);
  };
  std::future<Reservation> other = std::async(std::launch::async, job);
  return {job(), other.get()};
}

TEST(HostLock, HasOneHolderAtATime) {
  std::optional<HostLock> first = HostLock::try_take(own_lock_name());
  EXPECT_TRUE(first);
  EXPECT_FALSE(HostLock::take(own_lock_name(), std::chrono::milliseconds(5)));
  EXPECT_TRUE(HostLock::try_take(own_lock_name() + "-other"));
  first.reset();
  EXPECT_TRUE(HostLock::try_take(own_lock_name()));
}

// A child runs `prepare` and takes the lock, which must be its own until it is killed.
void expect_lock_dies_with_child(const std::function<bool()>& prepare) {
  const std::string name = own_lock_name();
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    const std::optional<HostLock> lock = prepare() ? HostLock::try_take(name) : std::nullopt;
    if (lock) raise(SIGSTOP);
    _exit(1);
  }
  int status = 0;
  waitpid(child, &status, WUNTRACED);
  ASSERT_TRUE(WIFSTOPPED(status));
  EXPECT_FALSE(HostLock::try_take(name));
  kill(child, SIGKILL);
  waitpid(child, &status, 0);
  EXPECT_TRUE(HostLock::try_take(name));
}

TEST(HostLock, IsReleasedByDeath) {
  expect_lock_dies_with_child([] { return true; });
}

TEST(HostLock, HoldsBetweenUsers) {
  if (geteuid() != 0) GTEST_SKIP() << "only root can act as a second user";
  constexpr uid_t nobody = 65534;
  expect_lock_dies_with_child([] { return setuid(nobody) == 0; });
}

TEST(Reservation, TwoJobsThatFitGetDifferentGpus) {
  for (int round = 0; round < 20; ++round) {
    const auto [one, other] = reserve_together(2, 4);
    std::set<std::string> all(one.uuids.begin(), one.uuids.end());
    all.insert(other.uuids.begin(), other.uuids.end());
    ASSERT_EQ(all.size(), 4);
    ASSERT_EQ(one.locks.size(), 2);
    ASSERT_EQ(other.locks.size(), 2);
  }
}

TEST(Reservation, OfTwoJobsThatDoNotFitOneRunsAndTheOtherKeepsNothing) {
  for (int round = 0; round < 20; ++round) {
    const auto [one, other] = reserve_together(3, 4);
    ASSERT_EQ(std::max(one.locks.size(), other.locks.size()), 3);
    ASSERT_EQ(reserve_for(1, 4).locks.size(), 1);
  }
}

}  // namespace
}  // namespace hpctrain::placement::test
