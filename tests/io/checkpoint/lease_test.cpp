#include "io/checkpoint/lease.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <barrier>
#include <csignal>
#include <map>

#include "io/checkpoint/lease_file.hpp"
#include "io/checkpoint/lease_watch.hpp"
#include "tests/io/files/scratch.hpp"
#include "tests/support/plain_host.hpp"

namespace hpctrain::checkpoint {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using Verdict = LeaseWatch::Verdict;

/// This process, as it would be with just these variables of a scheduler.
LeaseOwner in_job(const std::map<std::string, std::string>& variables) {
  unsetenv("SLURM_JOB_ID");
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  LeaseOwner owner = LeaseOwner::this_process();
  for (const auto& [name, value] : variables) unsetenv(name.c_str());
  return owner;
}

LeaseOwner elsewhere(LeaseOwner owner) {
  owner.host = owner.pid_scope = "node9";
  return LeaseOwner::parse(owner.print(0));
}

/// A process that takes a folder's lease, and is then stopped.
class StoppedOwner {
 public:
  explicit StoppedOwner(const std::filesystem::path& folder) : pid_(fork()) {
    if (pid_ == 0) {
      LeaseFile file(folder);
      file.acquire([] {});
      raise(SIGSTOP);
      _exit(0);
    }
    waitpid(pid_, nullptr, WUNTRACED);
  }
  ~StoppedOwner() {
    kill(pid_, SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  pid_t pid() const { return pid_; }
  void make_zombie() const {
    siginfo_t ended{};
    kill(pid_, SIGKILL);
    waitid(P_PID, pid_, &ended, WEXITED | WNOWAIT);
  }

 private:
  pid_t pid_;
};

class LeaseTest : public scratch::FolderTest {
 protected:
  /// How often a new lease had to look at the folder.
  int looks_to_acquire() {
    int looks = 0;
    const Lease lease(folder, threads, [&] { ++looks; });
    lease.check();
    return looks;
  }

  support::PlainHost threads;
};

TEST_F(LeaseTest, RemovesWhatItMadeUnlessItIsInUse) {
  Lease(folder / "runs" / "a", threads, [] {}).check();
  EXPECT_TRUE(std::filesystem::is_empty(folder));
  {
    const Lease lease(folder / "runs" / "a", threads, [] {});
    put("runs/other", "");
  }
  EXPECT_FALSE(std::filesystem::exists(folder / "runs" / "a"));
  EXPECT_TRUE(std::filesystem::exists(folder / "runs" / "other"));
}

TEST_F(LeaseTest, AFolderThatCannotBeMadeIsRefused) {
  put("file", "");
  EXPECT_THAT(scratch::refusal(ExitCode::cannot_write, [&] { Lease(folder / "file" / "a", threads, [] {}); }),
              HasSubstr("cannot write the output folder"));
}

TEST_F(LeaseTest, AStoppedProcessHoldsItAndAZombieDoesNot) {
  const StoppedOwner owner(folder);
  EXPECT_THAT(scratch::refusal(ExitCode::cannot_write, [&] { looks_to_acquire(); }),
              HasSubstr("process " + std::to_string(owner.pid()) + " on " + LeaseOwner::this_process().host));
  owner.make_zombie();
  EXPECT_EQ(looks_to_acquire(), 1);
  EXPECT_TRUE(std::filesystem::is_empty(folder));
}

TEST_F(LeaseTest, ALiveOwnerOnAnotherHostIsNamed) {
  const LeaseOwner owner = elsewhere(in_job({{"SLURM_JOB_ID", "41"}}));
  uint64_t beat = 0;
  const Heartbeat refresh_theirs = [&] { put(".lease-3", owner.print(++beat)); };
  EXPECT_THAT(scratch::refusal(ExitCode::cannot_write, [&] { Lease(folder, threads, refresh_theirs); }),
              AllOf(HasSubstr("another job holds"), HasSubstr("on node9 (Slurm job 41)")));
  EXPECT_EQ(scratch::contents(folder / ".lease-3"), owner.print(beat));
}

TEST_F(LeaseTest, ExactlyOneOfRacingJobsGetsTheLease) {
  constexpr int folders = 16;
  constexpr int starters = 3;
  LeaseOwner dead = LeaseOwner::this_process();
  dead.started = "0";
  for (int run = 0; run < folders; run += 2) put(std::to_string(run) + "/.lease-1", dead.print(0));
  std::array<std::atomic<int>, folders> winners{};
  std::barrier<> meeting(folders * starters);
  std::vector<std::jthread> racers(folders * starters);
  for (int racer = 0; racer < folders * starters; ++racer) {
    racers[racer] = std::jthread([&, run = racer / starters] {
      std::optional<Lease> lease;
      meeting.arrive_and_wait();
      try {
        lease.emplace(folder / std::to_string(run), threads, [] {});
        ++winners[run];
      } catch (const Error& fault) {
        EXPECT_THAT(fault.what(), HasSubstr("another job holds"));
      }
      meeting.arrive_and_wait();
      if (lease) {
        EXPECT_NO_THROW(lease->check());
      }
    });
  }
  racers.clear();
  for (const std::atomic<int>& count : winners) EXPECT_EQ(count, 1);
}

TEST_F(LeaseTest, ALaterAttemptTakesOverAtOnceAndTheEarlierFindsOut) {
  setenv("SLURM_JOB_ID", "41", 1);
  std::optional<Lease> first(std::in_place, folder, threads, [] {});
  setenv("SLURM_RESTART_COUNT", "1", 1);
  int looks = 0;
  const Lease second(folder, threads, [&] { ++looks; });
  unsetenv("SLURM_JOB_ID");
  unsetenv("SLURM_RESTART_COUNT");
  EXPECT_EQ(looks, 1);
  const auto check_for_a_minute = [&] {
    for (int turn = 0; turn < 1200; ++turn, usleep(50'000)) first->check();
  };
  EXPECT_THAT(scratch::refusal(ExitCode::cannot_write, check_for_a_minute), HasSubstr("taken over"));
  first.reset();
  EXPECT_TRUE(std::filesystem::exists(folder / ".lease-2"));
  second.check();
}

TEST_F(LeaseTest, ARefreshChangesTheFileAndSeesASuccessorsClaim) {
  LeaseFile file(folder);
  file.acquire([] {});
  const std::string before = scratch::contents(folder / ".lease-1");
  EXPECT_TRUE(file.refresh());
  EXPECT_NE(scratch::contents(folder / ".lease-1"), before);
  put(".lease-2", "");
  EXPECT_FALSE(file.refresh());
}

TEST(LeaseOwnerTest, AProcessIsKnownOnlyInItsOwnNamespaceAndByItsStart) {
  const LeaseOwner self = in_job({});
  LeaseOwner other = LeaseOwner::parse(self.print(5));
  EXPECT_EQ(liveness_of(other, self), Liveness::alive);
  other.started += "1";
  EXPECT_EQ(liveness_of(other, self), Liveness::gone);
  other.pid_scope += "1";
  EXPECT_EQ(liveness_of(other, self), Liveness::unknown);
  const std::string text = self.print(5);
  EXPECT_EQ(liveness_of(LeaseOwner::parse(text.substr(0, text.find("started=") + 9)), self), Liveness::unknown);
}

TEST(LeaseOwnerTest, OnlyAnEarlierAttemptOfTheSameJobIsGone) {
  const auto slurm = [](const char* cluster, const char* id, const char* restarts) {
    return in_job({{"SLURM_CLUSTER_NAME", cluster}, {"SLURM_JOB_ID", id}, {"SLURM_RESTART_COUNT", restarts}});
  };
  const auto grid = [](const char* task, const char* restarted) {
    return in_job({{"SGE_ROOT", "/sge"}, {"JOB_ID", "7"}, {"SGE_TASK_ID", task}, {"RESTARTED", restarted}});
  };
  const auto is_gone = [](const LeaseOwner& owner, const LeaseOwner& observer) {
    return liveness_of(elsewhere(owner), observer) == Liveness::gone;
  };
  EXPECT_TRUE(is_gone(slurm("a", "7", ""), slurm("a", "7", "1")));
  EXPECT_TRUE(is_gone(slurm("a", "7", "9"), slurm("a", "7", "10")));
  EXPECT_FALSE(is_gone(slurm("a", "7", "1"), slurm("a", "7", "1")));
  EXPECT_FALSE(is_gone(slurm("a", "7", "2"), slurm("a", "7", "1")));
  EXPECT_FALSE(is_gone(slurm("a", "7", ""), slurm("a", "8", "1")));
  EXPECT_FALSE(is_gone(slurm("a", "7", ""), slurm("b", "7", "1")));
  EXPECT_TRUE(is_gone(grid("undefined", "0"), grid("undefined", "1")));
  EXPECT_TRUE(is_gone(grid("3", "0"), grid("3", "2")));
  EXPECT_FALSE(is_gone(grid("3", "1"), grid("3", "2")));
  EXPECT_FALSE(is_gone(grid("3", "0"), grid("4", "1")));
}

/// The first verdict other than to wait, and the look that gave it.
std::pair<Verdict, int> watch_until_decided(Liveness liveness, double seconds_a_look, int changes_at = 1000) {
  LeaseWatch watch;
  for (int look = 0; look < 100; ++look) {
    const Verdict verdict = watch.look(look < changes_at ? "a" : "b", liveness, LeaseWatch::Seconds(seconds_a_look));
    if (verdict != Verdict::wait) return {verdict, look};
  }
  return {Verdict::wait, 100};
}

TEST(LeaseWatchTest, CountsOnlyTheTimeSpentWatching) {
  EXPECT_EQ(watch_until_decided(Liveness::gone, 0.5), std::pair(Verdict::take_over, 0));
  EXPECT_EQ(watch_until_decided(Liveness::alive, 0.5), std::pair(Verdict::refuse, 6));
  EXPECT_EQ(watch_until_decided(Liveness::unknown, 0.5, 2), std::pair(Verdict::refuse, 6));
  EXPECT_EQ(watch_until_decided(Liveness::unknown, 0.5, 60), std::pair(Verdict::refuse, 60));
  EXPECT_EQ(watch_until_decided(Liveness::unknown, 0.5), std::pair(Verdict::take_over, 60));
  EXPECT_EQ(watch_until_decided(Liveness::unknown, 100), std::pair(Verdict::take_over, 30));
}

}  // namespace
}  // namespace hpctrain::checkpoint
