#include "io/sweep/leaderboard.hpp"

#include <gmock/gmock.h>

#include <functional>
#include <random>

namespace hpctrain::sweep {
namespace {

using ::testing::ElementsAre;
using Numbers = std::vector<int64_t>;
/// A trial's score at a rung, or nothing if it diverges on the way.
using Scores = std::function<std::optional<double>(int64_t trial, int64_t rung)>;

SweepState sweep_of(size_t trials, int64_t epochs, std::optional<int64_t> halving, const char* metric = "loss") {
  return {.metric = metric, .halving = halving, .trials = std::vector<Trial>(trials, {.epochs = epochs})};
}

void train(SweepState& sweep, int64_t trial, int64_t rung, const Scores& scores) {
  Trial& it = sweep.trials[trial];
  ASSERT_EQ(std::ssize(it.record.results), rung);
  const int64_t epoch = rung_epochs(sweep, it.epochs)[rung];
  if (const auto score = scores(trial, rung)) {
    it.record.results.push_back({10 * epoch, epoch, epoch == it.epochs, {{sweep.metric, *score}}});
  } else {
    it.record.fault = TrialFault::diverged;
  }
}

/// Gives the trials of each round.
std::vector<Numbers> run_rounds(SweepState& sweep, const Scores& scores) {
  std::vector<Numbers> rounds;
  while (const auto round = next_round(sweep)) {
    rounds.push_back(round->trials);
    for (const int64_t trial : round->trials) {
      if (!has_reached(sweep.trials[trial].record, round->rung)) train(sweep, trial, round->rung, scores);
    }
  }
  return rounds;
}

std::vector<std::string> ranking(const SweepState& sweep) {
  std::vector<std::string> rows;
  for (const LeaderboardEntry& entry : rank_trials(sweep))
    rows.push_back(std::to_string(entry.trial) + " " + std::string(to_string(entry.status)));
  return rows;
}

TEST(Rungs, AreTheEpochsOverEachPowerOfHalvingRoundedUp) {
  EXPECT_THAT(rung_epochs(sweep_of(2, 9, 3), 9), ElementsAre(1, 3, 9));
  EXPECT_THAT(rung_epochs(sweep_of(2, 100, 3), 100), ElementsAre(1, 2, 4, 12, 34, 100));
  EXPECT_THAT(rung_epochs(sweep_of(2, 1, 2), 1), ElementsAre(1));
  EXPECT_THAT(rung_epochs(sweep_of(2, 9, std::nullopt), 9), ElementsAre(9));
}

TEST(Rungs, StartAtMinEpochsAndAreAsManyForAShorterTrial) {
  SweepState sweep = sweep_of(2, 100, 3);
  sweep.min_epochs = 5;
  EXPECT_THAT(rung_epochs(sweep, 100), ElementsAre(12, 34, 100));
  EXPECT_THAT(rung_epochs(sweep, 2), ElementsAre(1, 1, 2));
  sweep.min_epochs = 500;
  EXPECT_THAT(rung_epochs(sweep, 100), ElementsAre(100));
}

TEST(Leaderboard, TheBestThirdGoesOnAndALaterRungOutranksABetterScore) {
  SweepState sweep = sweep_of(10, 9, 3);
  const auto rounds = run_rounds(sweep, [](int64_t trial, int64_t rung) { return rung == 0 ? 9 - trial : 20 + trial; });
  EXPECT_THAT(rounds, ElementsAre(Numbers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9}, Numbers{6, 7, 8, 9}, Numbers{6, 7}));
  EXPECT_THAT(ranking(sweep), ElementsAre("6 finished", "7 finished", "8 pruned", "9 pruned", "5 pruned", "4 pruned",
                                          "3 pruned", "2 pruned", "1 pruned", "0 pruned"));
}

TEST(Leaderboard, AccuracyAndIouAreMaximisedAndTiesGoToTheLowerTrial) {
  for (const auto& [metric, winner] : {std::pair("accuracy", 1), {"iou", 1}, {"loss", 0}, {"mae", 0}}) {
    SweepState sweep = sweep_of(4, 4, 4, metric);
    EXPECT_THAT(run_rounds(sweep, [](int64_t trial, int64_t) { return trial % 2; }).back(), ElementsAre(winner));
  }
}

TEST(Leaderboard, TheNextBestTakesOverIfAWholeRungFails) {
  SweepState sweep = sweep_of(3, 3, 3);
  const auto rounds = run_rounds(sweep, [](int64_t trial, int64_t rung) {
    return trial == 0 && rung == 1 ? std::nullopt : std::optional<double>(trial);
  });
  EXPECT_THAT(rounds, ElementsAre(Numbers{0, 1, 2}, Numbers{0}, Numbers{1}));
  EXPECT_THAT(ranking(sweep), ElementsAre("1 finished", "2 pruned", "0 diverged"));
}

TEST(Leaderboard, ATrialThatStoppedEarlyKeepsItsScoreAtTheLaterRungs) {
  SweepState sweep = sweep_of(4, 4, 2);
  sweep.trials[3].record.results = {{10, 1, true, {{"loss", 0.5}}}};
  run_rounds(sweep, [](int64_t trial, int64_t rung) { return 3 + trial - rung; });
  EXPECT_THAT(ranking(sweep), ElementsAre("3 finished", "0 pruned", "1 pruned", "2 pruned"));
}

TEST(Leaderboard, TrialsOfAnUnfinishedRoundArePending) {
  SweepState sweep = sweep_of(4, 2, 2);
  const Scores scores = [](int64_t trial, int64_t) { return -trial; };
  train(sweep, 2, 0, scores);
  EXPECT_THAT(ranking(sweep), ElementsAre("2 pending", "0 pending", "1 pending", "3 pending"));
  for (const int64_t trial : {0, 1, 3}) train(sweep, trial, 0, scores);
  EXPECT_THAT(ranking(sweep), ElementsAre("3 pending", "2 pending", "1 pruned", "0 pruned"));
}

TEST(Leaderboard, DependsNeitherOnTheOrderOfTheWorkNorOnTrialsBeingAddedLater) {
  std::mt19937 random(1);
  for (int repeat = 0; repeat < 200; ++repeat) {
    const SweepState start = sweep_of(1 + random() % 12, 1 + random() % 9, 2 + random() % 2);
    const Scores scores = [salt = random()](int64_t trial, int64_t rung) {
      const auto bits = std::minstd_rand(salt % 1000 * 1000 + 31 * trial + rung)() / 7;
      return bits % 3 == 0 ? std::nullopt : std::optional<double>(bits % 5);
    };
    SweepState straight = start;
    run_rounds(straight, scores);
    SweepState piecemeal = start;
    while (const auto round = next_round(piecemeal)) {
      const int64_t trial = round->trials[random() % round->trials.size()];
      if (!has_reached(piecemeal.trials[trial].record, round->rung)) train(piecemeal, trial, round->rung, scores);
    }
    ASSERT_EQ(ranking(piecemeal), ranking(straight));
    const auto leaderboard = rank_trials(straight);
    const auto has_failed = [](const LeaderboardEntry& entry) { return entry.status == TrialStatus::diverged; };
    ASSERT_TRUE(leaderboard[0].status == TrialStatus::finished || std::ranges::all_of(leaderboard, has_failed));

    SweepState grown = start;
    grown.trials.resize(1 + random() % start.trials.size());
    run_rounds(grown, scores);
    grown.trials.resize(start.trials.size(), start.trials[0]);
    run_rounds(grown, scores);
    ASSERT_EQ(ranking(grown)[0], ranking(straight)[0]);
  }
}

}  // namespace
}  // namespace hpctrain::sweep
