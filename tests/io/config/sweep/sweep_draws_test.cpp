// A sweep's random choices.
#include <fmt/core.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "io/config/sweep/draws.hpp"
#include "tests/io/config/config_fixture.hpp"

namespace hpctrain::config {
namespace {

using ::testing::ElementsAre;

// Stored sweeps rely on these values to resume.
TEST_F(SweepTest, TheDrawsNeverChange) {
  const SweepConfig drawn = sweep(
      "trials = 4\noptimizer.lr = loguniform(1e-4, 0.1)\noptimizer.weight_decay = Uniform (0,0.1)\n"
      "train.batch = 'loguniform(16, 512)'\noptimizer.warmup_steps = uniform(0, 100)\noptimizer.name = sgd | adam | "
      "lamb",
      {"train.seed=7"});
  EXPECT_THAT(column(drawn, 0), ElementsAre("0.0001998", "0.000769", "0.01007", "0.0004168"));
  EXPECT_THAT(column(drawn, 1), ElementsAre("0.05619", "0.008385", "0.09441", "0.08229"));
  EXPECT_THAT(column(drawn, 2), ElementsAre("338", "164", "32", "18"));
  EXPECT_THAT(column(drawn, 3), ElementsAre("78", "25", "72", "35"));
  EXPECT_THAT(column(drawn, 4), ElementsAre("sgd", "adam", "lamb", "sgd"));
  for (const TrialConfig& trial : drawn.trials) {
    EXPECT_EQ(deserialize_settings(trial.settings).schedule.lr, std::stod(trial.values[0]));
  }
  const SweepConfig part = sweep("trials = 4\ntrain.epochs = 1 | 2 | 3\ntrain.batch = 4 | 5 | 6", {"train.seed=7"});
  EXPECT_THAT(column(part, 0), ElementsAre("1", "2", "2", "3"));
  EXPECT_THAT(column(part, 1), ElementsAre("5", "4", "6", "6"));
}

TEST_F(SweepTest, MoreTrialsOrKeysChangeNoEarlierDraw) {
  const std::string lines = "optimizer.lr = uniform(0, 1)\ntrain.batch = 1 | 2 | 3\n";
  const SweepConfig few = sweep(lines + "trials = 5");
  const SweepConfig more = sweep("train.seed = uniform(1, 99)\n" + lines + "trials = 9");
  for (const size_t key : {0, 1}) {
    const Texts longer = column(more, key + 1);
    EXPECT_EQ(column(few, key), Texts(longer.begin(), longer.begin() + 5));
  }
  EXPECT_THAT(column(more, 2), ::testing::UnorderedElementsAre("1", "1", "1", "2", "2", "2", "3", "3", "3"));
  EXPECT_NE(column(few), column(sweep(lines + "trials = 5", {"train.seed=1"})));
}

TEST_F(SweepTest, APartOfAGridIsInOrderAndGrowsWithTheTrials) {
  std::vector<Texts> smaller;
  for (int trials = 1; trials <= 8; ++trials) {
    std::vector<Texts> points;
    const SweepConfig part =
        sweep("train.epochs = 1|2\ntrain.batch = 1|2\noptimizer.lr = 1|2", {fmt::format("sweep.trials={}", trials)});
    for (const TrialConfig& trial : part.trials) points.push_back(trial.values);
    EXPECT_EQ(std::set(points.begin(), points.end()).size(), trials);
    EXPECT_TRUE(std::ranges::is_sorted(points) && std::ranges::includes(points, smaller));
    smaller = points;
  }
}

TEST_F(SweepTest, AHugeGridNeedsTrials) {
  std::string layers = "[layers]\n";
  std::string lines;
  for (int index = 0; index < 64; ++index) {
    layers += fmt::format("a{} = relu\n", index);
    lines += fmt::format("layers.a{} = relu | tanh\n", index);
  }
  EXPECT_THAT(refused(least_sweep + lines + layers, {"model.name="}), ::testing::HasSubstr("more than 10000 trials"));
  EXPECT_EQ(sweep(lines + layers, {"model.name=", "sweep.trials=3"}).trials.size(), 3);
}

TEST(DrawsTest, WholeNumbersReachBothEndsWithTheRightFrequencies) {
  constexpr int count = 3000;
  for (const bool logarithmic : {false, true}) {
    std::map<std::string, int> seen;
    for (int trial = 0; trial < count; ++trial) ++seen[draw({logarithmic, Ends<WideInteger>{1, 3}}, 0, "k", trial)];
    ASSERT_EQ(seen.size(), 3);
    for (const int value : {1, 2, 3}) {
      const double share = logarithmic ? std::log((value + 1.0) / value) / std::log(4.0) : 1.0 / 3;
      EXPECT_NEAR(seen[std::to_string(value)], share * count, 100) << value;
    }
  }
}

TEST(DrawsTest, RealNumbersStayBetweenAnyEndsAndDiffer) {
  EXPECT_TRUE(rc::check([](uint64_t seed, bool logarithmic) {
    const auto any_power = [](int least, int end) {
      return std::pow(1.1, *rc::gen::resize(100, rc::gen::inRange(least, end)));
    };
    const double near = any_power(-300, 300);
    const double far = near * (1 + any_power(-300, 100));
    const Ends<double> ends = logarithmic || seed % 2 == 0 ? Ends<double>{near, far} : Ends<double>{-far, -near};
    std::set<double> values;
    for (int trial = 0; trial < 20; ++trial) values.insert(std::stod(draw({logarithmic, ends}, seed, "k", trial)));
    RC_ASSERT(*values.begin() >= ends.low && *values.rbegin() <= ends.high && values.size() > 8);
  }));
}

}  // namespace
}  // namespace hpctrain::config
