// What the keys mean: defaults, values, overrides and paths.
#include <glob.h>

#include "core/handle.hpp"
#include "tests/io/config/config_fixture.hpp"

namespace hpctrain::config {
namespace {

using namespace std::chrono_literals;
using ::testing::_;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::FieldsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
constexpr auto unset = std::nullopt;

std::vector<std::string> glob_matches(const std::string& pattern) {
  glob_t found{};
  const int status = glob(pattern.c_str(), 0, nullptr, &found);
  const Handle<glob_t*, globfree> owner(&found);
  if (status != 0) return {};
  return {found.gl_pathv, found.gl_pathv + found.gl_pathc};
}

// FieldsAre takes at most 16.
auto first_fields(const DataSettings& data) {
  return std::tuple(data.train, data.validation, data.input, data.target, data.input_axes, data.target_axes,
                    data.channels, data.transform, data.shuffle);
}
auto last_fields(const DataSettings& data) {
  return std::tuple(data.window, data.train_targets, data.validation_targets, data.validation_fraction,
                    data.validation_input, data.validation_target, data.target_mean, data.target_std, data.fill,
                    data.stage_dir);
}

TEST_F(ConfigTest, TheKeysOfReadingReachTheirFields) {
  const Settings settings =
      with({"data.shuffle=blocks", "data.window=1.5 GiB", "data.train_targets=/t", "data.validation=/v",
            "data.validation_targets=/w", "data.validation_input=a", "data.validation_target=b", "train.loss=mse",
            "data.target_mean=1, 2", "data.target_std=3", "data.fill=-1", "data.stage_dir=/s"});
  EXPECT_EQ(settings.data.shuffle, Shuffle::blocks);
  EXPECT_THAT(last_fields(settings.data), FieldsAre(3 << 29, ElementsAre("/t"), ElementsAre("/w"), unset, "a", "b",
                                                    ElementsAre(1, 2), ElementsAre(3), Fill{{-1}}, "/s"));
  EXPECT_EQ(last_fields(settings_from_ini(to_ini(settings)).data), last_fields(settings.data));
  EXPECT_EQ(with({"data.validation_fraction=1/8"}).data.validation_fraction, 0.125);
  for (const auto& [text, bytes] : {std::pair{"4097", 4097}, {"2k", 2048}, {"5MB", 5'000'000}, {"1G", 1 << 30}}) {
    EXPECT_EQ(with({std::string("data.window=") + text}).data.window, bytes);
  }
  using ::testing::HasSubstr;
  EXPECT_THAT(refused(least_config, {"data.window=10%"}), HasSubstr("1.5GiB"));
  EXPECT_THAT(refused(least_config, {"data.validation_fraction=1"}), HasSubstr("below 1"));
  EXPECT_THAT(refused(least_config, {"data.validation_fraction=0.1", "data.validation=v"}), HasSubstr("does not go"));
  EXPECT_THAT(refused(least_config, {"data.target_std=2"}), HasSubstr("not for labels"));
}

TEST_F(ConfigTest, DefaultsAreThoseOfTheManual) {
  const Settings settings = with({});
  EXPECT_THAT(first_fields(settings.data),
              FieldsAre(ElementsAre(folder / "t.h5"), IsEmpty(), "x", "y", unset, unset, IsEmpty(),
                        FieldsAre(1, InputFunction::none, ElementsAre(0), ElementsAre(1)), Shuffle::automatic));
  EXPECT_THAT(last_fields(settings.data), FieldsAre(unset, IsEmpty(), IsEmpty(), unset, unset, unset, ElementsAre(0),
                                                    ElementsAre(1), Fill{}, unset));
  EXPECT_THAT(settings.model,
              FieldsAre("mlp", unset, unset, IsEmpty(), unset, unset,
                        FieldsAre(unset, unset, unset, unset, unset, unset, unset), IsEmpty(), IsEmpty(), IsEmpty()));
  EXPECT_THAT(settings.train,
              FieldsAre(1, 128, false, unset, unset, unset, "loss",
                        FieldsAre(LossKind::cross_entropy, 0, IsEmpty(), unset, IsEmpty(), IsEmpty(), false), unset, 0,
                        true, unset, false));
  EXPECT_THAT(settings.optimizer, FieldsAre(OptimizerKind::sgd, 0, false, 0.9, 0.999, 1e-8, 0, unset, unset));
  EXPECT_THAT(settings.schedule, FieldsAre(ScheduleKind::constant, 0.01, 0, IsEmpty(), 0.1));
  EXPECT_THAT(settings.runtime, FieldsAre(unset, IsEmpty(), unset, 5min, unset, true));
  EXPECT_THAT(settings.output, FieldsAre(folder / "runs/run", FieldsAre(50, 0s), FieldsAre(0, 10min), 2));
}

TEST_F(ConfigTest, EachKeyReachesItsField) {
  const Settings settings = read(
      "[data]\ntrain=/a*,/b\nvalidation=/c\ninput=In/X\ntarget=Y\ninput_axes=nhwc\ntarget_axes=N\nchannels=2,0\n"
      "scale=1/4\ntransform=log1p\nmean=0.5,-1\nstd=2, 3\nshuffle=none\n"
      "[model]\nname=convnet\noutputs=7\ninit=/w\n"
      "[train]\nepochs=3\nbatch=64\ndrop_last=yes\nmicro_batch=16\nmax_steps=1e5\nlabel_smoothing=0.2\nprecision=tf32\n"
      "seed=18446744073709551615\ndeterministic=off\nrecompute=no\nexchange=bf16\npatience=6\nbest_metric=Accuracy\n"
      "[optimizer]\nlr=0\nmomentum=0.8\nnesterov=true\nbetas=0.5,0.6\neps=1e-3\nweight_decay=5e-4\nclip_norm=2\n"
      "ema=0.99\n"
      "schedule=step\nwarmup_steps=9\nmilestones=1,2\ngamma=0.3\n"
      "[runtime]\ndevice=cuda\ngpus=3,GPU-a1\nthreads=4\ntimeout=1.5h\ntime_limit=2h\ncuda_graph=no\n"
      "[output]\ndir=/out/\nlog_every=30s\ncheckpoint_every=70\nkeep=5\n");
  EXPECT_THAT(first_fields(settings.data),
              FieldsAre(ElementsAre("/a*", "/b"), ElementsAre("/c"), "In/X", "Y", "NHWC", "N", ElementsAre(2, 0),
                        FieldsAre(0.25, InputFunction::log1p, ElementsAre(0.5, -1), ElementsAre(2, 3)), Shuffle::none));
  EXPECT_THAT(settings.model, FieldsAre("convnet", 7, "/w", IsEmpty(), unset, unset, _, _, _, _));
  EXPECT_THAT(settings.train, FieldsAre(3, 64, true, 16, 100000, 6, "accuracy", FieldsAre(_, 0.2, _, _, _, _, _),
                                        Precision::tf32, UINT64_MAX, false, false, true));
  EXPECT_THAT(settings.optimizer, FieldsAre(OptimizerKind::sgd, 0.8, true, 0.5, 0.6, 1e-3, 5e-4, 2, 0.99));
  EXPECT_THAT(settings.schedule, FieldsAre(ScheduleKind::step, 0, 9, ElementsAre(1, 2), 0.3));
  EXPECT_THAT(settings.runtime, FieldsAre(DeviceKind::cuda, ElementsAre("3", "GPU-a1"), 4, 90min, 120min, false));
  EXPECT_THAT(settings.output, FieldsAre("/out", FieldsAre(0, 30s), FieldsAre(70, 0s), 5));
  EXPECT_EQ(with({"train.loss=mse"}).train.loss.kind, LossKind::mse);
  EXPECT_EQ(with({"optimizer.name=adamw"}).optimizer.kind, OptimizerKind::adamw);
  EXPECT_EQ(to_string(Precision::bf16), "bf16");
  EXPECT_EQ(to_string(DeviceKind::cpu), "cpu");
}

TEST_F(ConfigTest, KeysOfModelsAndLossesReachTheirFields) {
  const Settings settings = read(
      "[data]\ntrain=t\n[model]\nname=UNet\nwidth=8\ndepth=2\nnorm=none\ninit=/w\ninit_skip=Head.*\n"
      "freeze=down[01] up.0, mid\n[train]\nclass_weights=0.2,1,3,1\nignore_index=-100\nbest_metric=iou\n"
      "[optimizer]\nname=lamb\nno_decay=vectors, fc\n");
  EXPECT_THAT(settings.model,
              FieldsAre("unet", _, _, _, _, _, FieldsAre(8, 2, NormKind::none, std::nullopt, _, _, _),
                        ElementsAre("Head.*"), ElementsAre("down[01]", "up.0", "mid"), ElementsAre("vectors", "fc")));
  EXPECT_THAT(settings.train.loss, FieldsAre(_, _, ElementsAre(0.2, 1, 3, 1), -100, IsEmpty(), _, _));
  EXPECT_EQ(settings.optimizer.kind, OptimizerKind::lamb);
  EXPECT_EQ(with({"model.name=resnet34", "model.stem=7x7"}).model.options.stem, Stem::large);
  EXPECT_EQ(with({"train.loss=bce", "train.best_metric=accuracy"}).train.loss.kind, LossKind::bce);
  EXPECT_EQ(with({"train.loss=dice", "train.best_metric=accuracy"}).train.loss.kind, LossKind::dice);
  EXPECT_EQ(with({"train.loss=l1", "train.best_metric=mae"}).train.loss.kind, LossKind::l1);
  EXPECT_EQ(with({"train.loss=huber", "data.target_std=2"}).train.loss.kind, LossKind::huber);
}

TEST_F(ConfigTest, PatchesAndDistortionsReachTheirFields) {
  EXPECT_THAT(with({}).data.patch, FieldsAre(IsEmpty(), unset, 0, 0.25));
  for (const char* sizes : {"8x16x32", "8 X 16 X 32", "8, 16, 32", "[8,16,32]", "8\u00d716\u00d732"}) {
    const Settings settings =
        with({"model.name=unet", std::string("data.patch=") + sizes, "data.patches=5", "data.foreground=1/4",
              "data.overlap=0.5", "data.augment=noise=.5 gain=0.1, zoom=0.2, Rotate = 15"});
    for (const Settings& read : {settings, deserialize_settings(serialize(settings))}) {
      EXPECT_THAT(read.data.patch, FieldsAre(ElementsAre(8, 16, 32), 5, 0.25, 0.5)) << sizes;
      EXPECT_THAT(read.data.distortions, FieldsAre(15, 0.2, 0.1, 0.5));
    }
  }
}

TEST_F(ConfigTest, AugmentTakesCommasOrBlanks) {
  const auto moves = [&](const std::string& text) { return with({"data.augment=" + text}).data.augment; };
  EXPECT_FALSE(with({}).data.augment.any());
  EXPECT_THAT(moves("flip"), FieldsAre(Extent{0, 0, 1}, false, 0));
  EXPECT_THAT(moves("flip=D"), FieldsAre(Extent{1, 0, 0}, false, 0));
  for (const char* text : {"flip=HW, rot90, shift=4", "shift=4\trot90  flip=wh", "Flip = HW,ROT90,shift= 4,",
                           "[flip, flip=H, 'rot90', shift =4]", "\"flip=HW rot90 shift=4\""}) {
    EXPECT_THAT(moves(text), FieldsAre(Extent{0, 1, 1}, true, 4)) << text;
  }
}

TEST_F(ConfigTest, TheLastOverrideWinsAndAnEmptyValueRestoresTheDefault) {
  const std::string text = least_config + "[train]\nbatch = wrong\nepochs =\n[output]\ndir = other\n";
  const Settings settings = read(text, {"train.batch=2", " Train.BATCH = 3", "output.dir="});
  EXPECT_EQ(settings.train.batch, 3);
  EXPECT_EQ(settings.train.epochs, 1);
  EXPECT_EQ(settings.output.dir, folder / "runs/run");
}

TEST_F(ConfigTest, LayersKeepOrderCaseAndOrigin) {
  const std::string text =
      "[data]\ntrain=t\n[layers]\nZ.0 = conv 8 kernel=3 # wide\nz.0 = relu\nb = relu\nSum = add from=Z.0,z.0\n";
  EXPECT_THAT(read(text, {"layers.z.0=tanh", "layers.b=", "layers.fc=linear 2"}).model.layers,
              ElementsAre(FieldsAre("Z.0", "conv 8 kernel=3", EndsWith("run.ini:4")),
                          FieldsAre("z.0", "tanh", "--set layers.z.0=tanh"), FieldsAre("Sum", "add from=Z.0,z.0", _),
                          FieldsAre("fc", "linear 2", _)));
}

TEST_F(ConfigTest, RelativePathsFollowTheFileOrTheWorkingFolder) {
  const auto file = put("sub/run.ini", "[data]\ntrain = ./a//b, ../c, link/../d\n[model]\nname = mlp\n");
  const Settings settings = read_settings(std::filesystem::relative(file), {"output.dir=out #1"});
  EXPECT_THAT(settings.data.train, ElementsAre(folder / "sub/a/b", folder / "c", folder / "sub/link/../d"));
  EXPECT_EQ(settings.output.dir, std::filesystem::current_path() / "out #1");
}

TEST_F(ConfigTest, QuotesProtectCommasAndCommentMarks) {
  const Settings settings =
      read("[model]\nname=mlp\ninit = /Bob's,a#b ; it's mine\n[data]\ntrain = \"/a, #1\", '/b ;2', /c # \"d\"\n");
  EXPECT_THAT(settings.data.train, ElementsAre("/a, #1", "/b ;2", "/c"));
  EXPECT_EQ(settings.model.init, "/Bob's,a#b");
}

TEST_F(ConfigTest, VariablesExpandOnceInAnyValue) {
  setenv("HPCTRAIN_TEST_SIZE", "32", 1);
  setenv("HPCTRAIN_TEST_FILES", "/a,${B}/*.h5", 1);
  const Settings settings =
      with({"train.batch=${HPCTRAIN_TEST_SIZE}", "data.train=${HPCTRAIN_TEST_FILES}", "output.dir=/$x"});
  EXPECT_EQ(settings.train.batch, 32);
  EXPECT_THAT(settings.data.train, ElementsAre("/a,${B}/*.h5"));
  EXPECT_EQ(settings.output.dir, "/$x");
}

TEST_F(ConfigTest, OddFolderNamesSurviveGlobsAndTheResolvedFile) {
  for (const std::string name :
       {"run[1]", "a*b?", "back\\slash", "a, b #2 ;c", "${HOME}", "\"q\" 'r'", "caf\xe9", "two\nlines"}) {
    const std::string shard = put(name + "/t-0.h5", "");
    setenv("HOME", (folder / name).c_str(), 1);
    const auto file =
        put(folder / name / (name + ".ini"), "[data]\ntrain = t-*.h5, ~/t-?.h5, ${HOME}/t-[0].h5\n[model]\nname = mlp");
    const std::string resolved = to_ini(read_settings(file, {}));
    setenv("HOME", "/elsewhere", 1);
    const Settings settings = read(resolved);
    ASSERT_EQ(settings.data.train.size(), 3);
    for (const std::string& pattern : settings.data.train) EXPECT_THAT(glob_matches(pattern), ElementsAre(shard));
    EXPECT_EQ(settings.output.dir, folder / name / "runs" / name);
  }
}

TEST_F(ConfigTest, WarnsOfAKeyWithNoEffect) {
  ::testing::internal::CaptureStderr();
  with({"optimizer.momentum=0.9"});
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  ::testing::internal::CaptureStderr();
  with({"optimizer.momentum=0.9", "optimizer.name=adam"});
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("optimizer.momentum = 0.9 has no effect"));
}

}  // namespace
}  // namespace hpctrain::config
