// The keys of checkpoints and early stopping, and what may change when a run resumes.
#include "core/log.hpp"
#include "tests/io/config/config_fixture.hpp"

namespace hpctrain::config {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class ResumeTest : public ConfigTest {
 protected:
  static Settings resumed(const Settings& first, Settings now) {
    check_resumable(settings_from_ini(to_ini(first)), now);
    return now;
  }
  static std::string refusal(const Settings& first, const Settings& now) {
    return scratch::refusal(ExitCode::bad_config, [&] { resumed(first, now); });
  }
  Settings layered(const std::string& layers) const { return read("[data]\ntrain = t.h5\n[layers]\n" + layers); }
};

TEST_F(ResumeTest, KeysThatStoredSettingsLackTakeTheirDefaults) {
  const Settings settings = settings_from_ini("[data]\ntrain = /gone/t.h5\n");
  EXPECT_EQ(settings.output.keep, 2);
  EXPECT_EQ(settings.output.checkpoint_every.time.count(), 600);
  EXPECT_EQ(settings.train.best_metric, "loss");
  EXPECT_FALSE(settings.train.patience);
  EXPECT_FALSE(settings.runtime.time_limit);
}

TEST_F(ResumeTest, TheTimeLimitTakesSlurmsForms) {
  const auto seconds = [&](const std::string& text) {
    return with({"runtime.time_limit=" + text}).runtime.time_limit.value().count();
  };
  EXPECT_EQ(seconds("1.5h"), 5400);
  EXPECT_EQ(seconds("01:30:05"), 5405);
  EXPECT_EQ(seconds("2-00:00:09"), 172809);
  for (const std::string text : {"1:30", "00:00:00", "1::0", "-1:00:00", "1:00:-5", "1:2:3:4", "999-00:00:00"}) {
    EXPECT_THAT(refused(least_config, {"runtime.time_limit=" + text}), HasSubstr("01:30:00")) << text;
  }
}

TEST_F(ResumeTest, EarlyStoppingNeedsAMetricThatIsReported) {
  EXPECT_THAT(refused(least_config, {"train.patience=3"}), HasSubstr("needs validation data"));
  EXPECT_THAT(refused(least_config, {"train.best_metric=mae"}), HasSubstr("loss or accuracy"));
  EXPECT_THAT(refused(least_config, {"train.best_metric=accuracy", "train.loss=mse"}), HasSubstr("loss or mae"));
  EXPECT_THAT(refused(least_config, {"output.keep=0"}), HasSubstr("from 1"));
}

TEST_F(ResumeTest, AllowedChangesAreKept) {
  const Settings now =
      with({"train.epochs=9", "train.max_steps=5", "train.patience=2", "data.validation=v.h5", "data.train=/moved/*.h5",
            "model.init=/moved, # here/w.safetensors", "runtime.threads=3", "output.keep=7", "output.dir=elsewhere"});
  EXPECT_EQ(to_ini(resumed(with({"model.init=w.safetensors"}), now)), to_ini(now));
}

TEST_F(ResumeTest, AutoMeansWhatTheRunChose) {
  const Settings now = resumed(with({"train.precision=bf16", "model.outputs=7", "train.micro_batch=4"}), with({}));
  EXPECT_EQ(now.train.precision, Precision::bf16);
  EXPECT_EQ(now.model.outputs, 7);
  EXPECT_FALSE(now.train.micro_batch);
  const Settings unet = with({"model.name=unet", "model.width=8", "model.depth=2", "model.norm=none"});
  EXPECT_EQ(to_ini(resumed(unet, with({"model.name=unet"}))), to_ini(unet));
  EXPECT_EQ(resumed(with({"model.name=resnet18", "model.stem=3x3"}), with({"model.name=resnet18"})).model.options.stem,
            Stem::small);
}

TEST_F(ResumeTest, EveryRefusedChangeIsNamed) {
  EXPECT_THAT(
      refusal(with({"train.precision=bf16", "train.micro_batch=4", "model.init=/a.safetensors"}),
              with({"train.precision=fp32", "train.micro_batch=8", "model.init=/b.safetensors", "optimizer.lr=0.5",
                    "train.epochs=3"})),
      AllOf(HasSubstr("train.precision was bf16 and is now fp32"), HasSubstr("train.micro_batch was 4 and is now 8"),
            HasSubstr("model.init was /a.safetensors and is now /b.safetensors"),
            HasSubstr("optimizer.lr was 0.01 and is now 0.5"), HasSubstr("--fresh"), Not(HasSubstr("epochs"))));
  EXPECT_THAT(refusal(with({}), with({"model.init=/none"})), HasSubstr("model.init was none"));
}

TEST_F(ResumeTest, ASweepTakesFewerChangesThanARun) {
  const Settings first = read(least_sweep + "train.seed = 1 | 2", {"train.precision=bf16", "model.init=/a/w"});
  const auto changed = [&](Overrides changes) {
    changes.insert(changes.begin(), {"train.precision=bf16", "model.init=/b/w"});
    return read(least_sweep + "train.seed = 1 | 2", changes);
  };
  const Settings stored = settings_from_ini(to_ini(first));
  Settings moved = changed({"data.train=/moved", "runtime.threads=3", "output.keep=7", "sweep.halving=2"});
  EXPECT_NO_THROW(check_same_sweep(stored, moved));
  EXPECT_NO_THROW(check_resumable(stored, moved));
  const Settings now = changed({"train.epochs=9", "train.max_steps=5", "train.patience=2", "data.validation_input=a",
                                "data.validation_target=b", "train.precision=auto"});
  const log::WarningsOff quiet;
  EXPECT_NO_THROW(resumed(first, now));
  EXPECT_THAT(scratch::refusal(ExitCode::bad_config, [&] { check_same_sweep(stored, now); }),
              AllOf(HasSubstr("the sweep in"), HasSubstr("train.epochs was 1 and is now 9"), HasSubstr("max_steps"),
                    HasSubstr("patience"), HasSubstr("validation_input"), HasSubstr("validation_target"),
                    HasSubstr("train.precision was bf16 and is now auto"), HasSubstr("--fresh")));
}

TEST_F(ResumeTest, LayersCompareWithoutRegardToSpacing) {
  const Settings first = layered("a = conv 4 kernel=3\nb = relu\n");
  EXPECT_NO_THROW(resumed(first, layered("a=conv \t 4   kernel=3\nb    = relu\n")));
  EXPECT_THAT(refusal(first, layered("a = conv 5 kernel=3\nc = relu\n")),
              AllOf(HasSubstr("layers.a was `conv 4 kernel=3` and is now `conv 5 kernel=3`"),
                    HasSubstr("layers.b was `relu` and is now absent"), HasSubstr("layers.c was absent")));
  EXPECT_THAT(refusal(first, layered("b = relu\na = conv 4 kernel=3\n")), HasSubstr("was a, b and is now b, a"));
}

}  // namespace
}  // namespace hpctrain::config
