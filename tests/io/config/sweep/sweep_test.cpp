// The trials that the values of [sweep] give.
#include "tests/io/config/config_fixture.hpp"

namespace hpctrain::config {
namespace {

using ::testing::_;
using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

TEST_F(SweepTest, TheLastKeyVariesFastest) {
  const SweepConfig grid = sweep("Train.Epochs = 2 | 5\noptimizer.lr = 1e-1|1/4 | 3 # a | b\nmodel.outputs = auto");
  EXPECT_THAT(grid.keys, ElementsAre("train.epochs", "optimizer.lr", "model.outputs"));
  EXPECT_THAT(column(grid, 0), ElementsAre("2", "2", "2", "5", "5", "5"));
  EXPECT_THAT(column(grid, 1), ElementsAre("0.1", "0.25", "3", "0.1", "0.25", "3"));
  EXPECT_THAT(column(grid, 2), Each("auto"));
  EXPECT_EQ(grid.trials[4].epochs, 5);
  EXPECT_EQ(grid.trials[4].settings, serialize(read(least_sweep, {"train.epochs=5", "optimizer.lr=0.25"})));
  EXPECT_THAT(grid.search, FieldsAre(1, std::nullopt, "loss", std::nullopt, 1));
}

TEST_F(SweepTest, TheKeysOfTheSearchStayOutOfATrial) {
  const Configuration read_in = configuration(
      least_sweep +
      "ranks_per_trial = 4\ntrials = 2\nmetric = Accuracy\nhalving = 3\nmin_epochs = 5\ntrain.seed = 7 | 8");
  EXPECT_THAT(read_in.sweep.value().search, FieldsAre(4, 2, "accuracy", 3, 5));
  EXPECT_EQ(read_in.settings.train.seed, 7);
  EXPECT_THAT(to_ini(read_in.settings), Not(HasSubstr("[sweep]")));
}

TEST_F(SweepTest, AValueIsWhateverItsKeyTakes) {
  setenv("HOME", "/home/a", 1);
  setenv("HPCTRAIN_TEST_RATES", "1|2", 1);
  const auto values = [&](const std::string& line) { return column(sweep(line)); };
  EXPECT_THAT(values("data.train = a*, '/b|c #1' | ~/d|${HOME}/e ; f"),
              ElementsAre(folder.string() + "/a*, \"/b|c #1\"", "/home/a/d", "/home/a/e"));
  EXPECT_THAT(values("data.input = \"a|b\""), ElementsAre("a|b"));
  EXPECT_THAT(values("data.mean = 1, 2 | [3, 4]"), ElementsAre("1, 2", "3, 4"));
  EXPECT_THAT(values("data.augment = none | flip, shift=2"), ElementsAre("none", "flip=W, shift=2"));
  for (const std::string rates : {"\"1\"|'2'", "\u201c1 | 2\u201d", "${HPCTRAIN_TEST_RATES}", "1\u00a0|\t2,"}) {
    EXPECT_THAT(values("optimizer.lr = " + rates), ElementsAre("1", "2")) << rates;
  }
  EXPECT_EQ(read(least_config + "[data]\ninput = a|'b #c'").data.input, "a|'b");
}

TEST_F(SweepTest, ASweptLayerKeepsItsCaseAndPlace) {
  const std::string text =
      "[sweep]\nLayers.Fc.1 = linear 4 | add from=a,b\n[data]\ntrain = t\nvalidation = v\n"
      "[layers]\na = relu\nFc.1 = linear 1\nb = tanh\n";
  const SweepConfig layers = configuration(text).sweep.value();
  EXPECT_THAT(layers.keys, ElementsAre("layers.Fc.1"));
  EXPECT_THAT(deserialize_settings(layers.trials.at(1).settings).model.layers,
              ElementsAre(_, FieldsAre("Fc.1", "add from=a,b", EndsWith("run.ini:2")), _));
  EXPECT_THAT(column(configuration(text, {"layers.Fc.1=gelu"}).sweep.value()), ElementsAre("gelu"));
  const Configuration without = configuration(text, {"layers.Fc.1="});
  EXPECT_FALSE(without.sweep);
  EXPECT_EQ(without.settings.model.layers.size(), 2);
}

TEST_F(SweepTest, RequiredKeysMayAppearOnlyInTheSweep) {
  const Settings first = read("[sweep]\ndata.train = /a | /b\ndata.validation = /v\nmodel.name = unet | mlp");
  EXPECT_THAT(first.data.train, ElementsAre("/a"));
  EXPECT_EQ(first.model.name, "unet");
}

TEST_F(SweepTest, OnlyTheTrialsWhoseValuesClashAreLeftOut) {
  const Configuration read_in =
      configuration(least_sweep + "model.name = mlp | unet\nmodel.width = 8\ntrain.loss = mse | dice\nmetric = iou");
  const auto refused_for = [](const char* words) { return FieldsAre(_, IsEmpty(), HasSubstr(words), 1); };
  EXPECT_THAT(read_in.sweep.value().trials,
              ElementsAre(refused_for("run.ini:8: model.width = 8 is not an option"), refused_for("not an option"),
                          refused_for("sweep.metric = iou"), FieldsAre(_, serialize(read_in.settings), "", 1)));
}

TEST_F(SweepTest, OverridesAddReplaceAndRemoveKeys) {
  const std::string lines = "halving = 2\noptimizer.lr = 1 | 2\ntrain.batch = 3 | 4";
  const SweepConfig changed = sweep(lines, {"sweep.train.seed=5|6", "sweep.optimizer.lr=7", "sweep.halving=3"});
  EXPECT_THAT(changed.keys, ElementsAre("optimizer.lr", "train.batch", "train.seed"));
  EXPECT_THAT(column(changed), ElementsAre("7", "7", "7", "7"));
  EXPECT_EQ(changed.search.halving, 3);
  EXPECT_THAT(sweep(lines, {"sweep.optimizer.lr="}).keys, ElementsAre("train.batch"));
  const Configuration alone =
      configuration(least_sweep + lines, {"optimizer.lr=9", "sweep.optimizer.lr=", "sweep.train.batch="});
  EXPECT_FALSE(alone.sweep);
  EXPECT_FALSE(alone.settings.search.halving);
  EXPECT_EQ(alone.settings.schedule.lr, 9);
  EXPECT_FALSE(configuration(least_config + "[sweep]\ntrials =\ntrain.seed =\n", {"train.seed=1"}).sweep);
  EXPECT_FALSE(configuration(least_config, {"sweep.train.seed=", "train.seed=1"}).sweep);
}

TEST_F(SweepTest, AnOverridePinsASweptKeyAndLeavesTheOtherDraws) {
  EXPECT_THAT(column(sweep("optimizer.lr = 1 | 2\ntrain.batch = 3 | 4", {"optimizer.lr=9"})), ElementsAre("9", "9"));
  EXPECT_THAT(column(sweep("train.batch = 3 | 4\n[train]\nbatch = 5", {"train.batch="})), ElementsAre("128"));
  const std::string lines = "trials = 6\ntrain.seed = 1 | 2\noptimizer.lr = uniform(0, 1)\ntrain.batch = 3 | 4 | 5";
  const SweepConfig pinned = sweep(lines, {"train.seed=9"});
  EXPECT_THAT(column(pinned), Each("9"));
  for (const size_t key : {1, 2}) EXPECT_EQ(column(pinned, key), column(sweep(lines), key));
  EXPECT_EQ(column(configuration(pinned.resolved).sweep.value(), 1), column(pinned, 1));
}

TEST_F(SweepTest, EachWarningIsGivenOnce) {
  const auto warnings = [&](const std::string& lines) {
    ::testing::internal::CaptureStderr();
    sweep(lines);
    return ::testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(warnings("trials = 2\ntrain.seed = 1 | 2"), "");
  EXPECT_THAT(warnings("trials = 3\ntrain.seed = 1 | 2"),
              HasSubstr("run.ini:7: sweep.trials = 3, but the grid has only 2"));
  EXPECT_THAT(warnings("min_epochs = 3\ntrain.seed = 1 | 2"), HasSubstr("needs sweep.halving"));
  const std::string idle = warnings("trials = 6\noptimizer.name = sgd | adam\noptimizer.momentum = uniform(0.5, 0.9)");
  EXPECT_THAT(idle, AllOf(HasSubstr("optimizer.momentum"), HasSubstr("no effect in 3 of 6 trials")));
  EXPECT_EQ(idle.find("warning"), idle.rfind("warning"));
}

TEST_F(SweepTest, ScoresInDifferentUnitsAreFound) {
  using ::testing::HasSubstr;
  EXPECT_THAT(sweep("train.loss = mse | l1").unlike_scores, HasSubstr("train.loss changes what the validation loss"));
  EXPECT_THAT(sweep("train.loss = mse | l1").unlike_scores_advice, HasSubstr("such as mae"));
  EXPECT_THAT(sweep("train.label_smoothing = uniform(0, 0.3)\ntrials = 2").unlike_scores_advice, HasSubstr("accuracy"));
  EXPECT_THAT(sweep("data.target = a | b\nmetric = mae", {"train.loss=mse"}).unlike_scores_advice,
              HasSubstr("one value"));
  EXPECT_THAT(sweep("train.ignore_index = none | 3\nmetric = accuracy").unlike_scores, HasSubstr("ignore_index"));
  EXPECT_EQ(sweep("train.loss = mse | l1\nmetric = mae").unlike_scores, "");
  EXPECT_EQ(sweep("train.loss = mse | l1\ntrain.seed = 1 | 2", {"train.loss=mse"}).unlike_scores, "");
}

}  // namespace
}  // namespace hpctrain::config
