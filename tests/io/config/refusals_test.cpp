// A bad configuration gets one message with the place, the key and advice.
#include "tests/io/config/config_fixture.hpp"

namespace hpctrain::config {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

TEST_F(ConfigTest, BadLinesAreRefusedWithAdvice) {
  struct Case {
    std::string section, line, problem, cure;
  };
  const std::vector<Case> cases{
      {"train", "epocs = 3", "unknown key epocs in [train]", "epochs in [train]"},
      {"train", "batch_size = 3", "batch_size", "batch in [train]"},
      {"train", "LR = 3", "unknown key LR", "belongs in [optimizer]"},
      {"train", "momentun = 3", "momentun", "momentum in [optimizer]"},
      {"train", "learning_rate = 3", "learning_rate", "lr in [optimizer]"},
      {"train", "optimizer = adam", "unknown key optimizer", "name in [optimizer]"},
      {"train", "[optimiser]", "unknown section [optimiser]", "[optimizer]?"},
      {"train", "[train", "not a section heading", "square brackets"},
      {"train", "batch: 3", "`:` in place of `=`", "`batch = 3`"},
      {"layers", "c: conv 8 kernel=3", "`:` in place of `=`", "`c = conv 8 kernel=3`"},
      {"train", "batch 3 # a = b", "not of the form", "one line"},
      {"data", "Train = u.h5", "data.train is repeated", "run.ini:2"},
      {"data", "validation = \"a.h5", "data.validation", "quotes"},
      {"data", "validation = a.h5,,b.h5", "data.validation", "empty item"},
      {"data", "validation = ${HPCTRAIN_TEST_UNSET}/a", "HPCTRAIN_TEST_UNSET", "not set"},
      {"data", "validation = ${A/a", "data.validation", "not closed"},
      {"model", "init = ~no-such-user/a", "~no-such-user", "in full"},
      {"optimizer", "name = lars", "optimizer.name = lars", "sgd, adam, adamw or lamb"},
      {"data", "augment = flip, crop=4", "unknown augmentation crop=4", "shift=4"},
      {"data", "augment = flip=H,W", "unknown augmentation w", "flip=HW"},
      {"data", "augment = flip=C", "axes to flip", "DHW"},
      {"data", "augment = flip=", "axes to flip", "DHW"},
      {"data", "augment = rot90=2", "unknown augmentation", "rot90"},
      {"data", "augment = shift", "how far", "shift=4"},
      {"data", "augment = shift=-1", "how far", "shift=4"},
      {"data", "augment = shift=0.1", "how far", "whole number"},
      {"data", "augment = shift=1 shift=2", "shift twice", "Keep one"},
      {"data", "augment = noise", "how much noise", "noise=0.05"},
      {"data", "augment = zoom=1.1", "how much zoom", "0 to 0.75"},
      {"data", "augment = gain=0,1", "unknown augmentation 1", "point in each decimal"},
      {"data", "augment = rotate=5 rotate=9", "rotate twice", "Keep one"},
      {"data", "patch = 64x0", "is not a size", "64x128x128"},
      {"data", "patch = 1x64x64x64", "has 4 axes", "without the channels"},
      {"data", "patch = 9000x9000x9000", "over 2^36", "smaller"},
      {"data", "patch = 64x64", "mlp gives one for each sample", "unet"},
      {"data", "overlap = 1", "data.overlap = 1", "below 1"},
      {"model", "width = 8", "not an option of model.name = mlp", "ResNets, vit, unet and cosmoflow"},
      {"model", "depth = 2", "not an option", "unet and cosmoflow"},
      {"model", "norm = none", "not an option", "for unet"},
      {"model", "stem = 3x3", "not an option", "ResNets"},
      {"model", "init_skip = fc", "needs starting weights", "model.init"},
      {"model", "freeze = ((fc))", "not a list of names", "hpctrain model"},
      {"train", "class_weights = 1, -1", "train.class_weights", "from 0"},
      {"train", "class_weights = 0, 0", "nothing to learn", "above 0"},
      {"train", "ignore_index = 2.5", "train.ignore_index", "whole number"},
      {"train", "loss = dice + cross_entopy", "unknown loss", "The nearest is cross_entropy"},
      {"train", "loss = mse + 0.1 l1", "unknown loss", "0.5*cross_entropy"},
      {"train", "loss = mse - l1", "unknown loss", "or a sum"},
      {"train", "loss = mse +", "neither NAME nor FACTOR*NAME", "or a sum"},
      {"train", "loss = 2*3*mse", "neither NAME nor FACTOR*NAME", "or a sum"},
      {"train", "loss = mse + 0*l1", "bad factor", "above 0"},
      {"train", "loss = mse + -1*l1", "bad factor", "above 0"},
      {"train", "loss = mse + 0,5*l1", "bad factor", "a point for decimals"},
      {"train", "loss = mse + 1e+60*l1", "bad factor", "float32"},
      {"train", "loss = mse + nan*l1", "bad factor", "above 0"},
      {"train", "loss = mse + l1 + 2*mse", "mse twice", "once"},
      {"train", "loss = dice + bce", "dice, which takes class labels, and bce", "Add dice and cross_entropy"},
      {"train", "loss = bce + mse", "mse, which takes any values", "any of mse, l1 and huber"},
      {"train", "best_metric = dice", "mlp gives one for each sample", "loss or accuracy"},
      {"train", "best_metric = iou", "mlp gives one for each sample", "loss or accuracy"},
      {"optimizer", "lr = 0,01", "optimizer.lr = 0,01", "write 0.01"},
      {"optimizer", "lr = \"1,5e-3\"", "optimizer.lr", "write 1.5e-3"},
      {"optimizer", "betas = 0,9,0,999", "optimizer.betas", "write 0.9, 0.999"},
      {"optimizer", "betas = 0,9; 0,999", "optimizer.betas", "write 0.9, 0.999"},
      {"data", "mean = 0,485, 0,456", "data.mean", "write 0.485, 0.456"},
      {"data", "mean = 0,081", "data.mean", "write 0.081"},
      {"data", "std = 0,5", "data.std", "write 0.5"},
      {"optimizer", "nesterov = true", "optimizer.nesterov", "momentum above 0"},
      {"layers", "a b = relu", "`a b`", "letters"},
      {"layers", "a =", "layer a", "its kind"},
  };
  for (const Case& bad : cases) {
    EXPECT_THAT(refused(least_config + "[" + bad.section + "]\n" + bad.line),
                AllOf(HasSubstr("run.ini:6: "), HasSubstr(bad.problem), HasSubstr(bad.cure)));
  }
}

TEST_F(ConfigTest, BadValuesAreRefusedByName) {
  for (const std::string assignment : {"train.batch=0",
                                       "train.batch=1000000000000000000",
                                       "train.batch=99999999999999999999",
                                       "train.batch=1.5",
                                       "train.batch=1.000",
                                       "train.batch=1,024",
                                       "train.batch=auto",
                                       "train.epochs=-1",
                                       "train.micro_batch=0",
                                       "train.seed=-1",
                                       "train.seed=18446744073709551616",
                                       "train.drop_last=maybe",
                                       "train.label_smoothing=1.1",
                                       "optimizer.lr=-1",
                                       "optimizer.lr=nan",
                                       "optimizer.lr=inf",
                                       "optimizer.lr=1e39",
                                       "optimizer.lr=0.1x",
                                       "optimizer.lr=1/0",
                                       "optimizer.betas=0.9",
                                       "optimizer.betas=0.9,1",
                                       "optimizer.betas=0.9,0.9999999999",
                                       "optimizer.clip_norm=0",
                                       "optimizer.milestones=1,000",
                                       "optimizer.milestones=1 2",
                                       "data.std=0",
                                       "data.std=1e-60",
                                       "data.channels=-1",
                                       "data.input_axes=NHH",
                                       "data.input_axes=NXY",
                                       "runtime.threads=0",
                                       "runtime.timeout=0s",
                                       "runtime.timeout=5ms",
                                       "runtime.timeout=1e30h",
                                       "runtime.timeout=h",
                                       "output.log_every=0",
                                       "output.log_every=1.5"}) {
    const std::string name = assignment.substr(0, assignment.find('='));
    const std::string start = "--set " + assignment + ": ";
    EXPECT_THAT(refused(least_config, {assignment}), ::testing::StartsWith(start + name));
  }
}

TEST_F(ConfigTest, ListsOfWholeNumbersAreNotTakenForDecimalCommas) {
  for (const char* list : {"data.mean=1,2,3,4", "data.mean=1, 2, 3, 4", "data.mean=1,2,3,4, "}) {
    EXPECT_THAT(with({list}).data.transform.mean, ::testing::ElementsAre(1, 2, 3, 4));
  }
}

TEST_F(ConfigTest, TwoWholeNumbersWithABareCommaAreAmbiguous) {
  for (const std::string key : {"mean", "std", "fill", "target_mean", "target_std"}) {
    EXPECT_THAT(refused(least_config, {"train.loss=mse", "data." + key + "=1,5"}),
                AllOf(HasSubstr("`1, 5`"), HasSubstr("`1.5`")));
  }
  for (const char* list : {"data.mean=0, 5", "data.mean=[0,5]", "data.mean=0.0,5"})
    EXPECT_THAT(with({list}).data.transform.mean, ::testing::ElementsAre(0, 5));
  EXPECT_THAT(with({"train.class_weights=1,5"}).train.loss.class_weights, ::testing::ElementsAre(1, 5));
}

TEST_F(ConfigTest, ASuggestionIsNearAndWouldWork) {
  using ::testing::Not;
  EXPECT_THAT(refused(least_config, {"train.class_weight=1, 2"}), HasSubstr("Did you mean class_weights"));
  EXPECT_THAT(refused(least_config, {"train.num_epochs=2"}), HasSubstr("Did you mean epochs"));
  EXPECT_THAT(refused(least_config, {"optimizer.warmup=2"}), HasSubstr("Did you mean warmup_steps"));
  const std::string under_bce = least_config + "[train]\nloss = bce\n";
  for (const std::string line :
       {"neg_factor = 3", "class_weight = 1, 2", "ignore_idx = 3", "widht = 8", "amp = true"}) {
    EXPECT_THAT(refused(under_bce + line), AllOf(HasSubstr("unknown key"), Not(HasSubstr("Did you mean"))));
  }
  EXPECT_THAT(refused(least_config, {"train.loss=mae"}), Not(HasSubstr("nearest")));
  EXPECT_THAT(refused(least_config + "[logging]"), Not(HasSubstr("Did you mean")));
}

TEST_F(ConfigTest, ClassesMustSuitTheLoss) {
  EXPECT_THAT(refused(least_config, {"data.classes=3"}), HasSubstr("a single class"));
  EXPECT_THAT(refused(least_config, {"data.classes=3, 4, 3"}), HasSubstr("twice"));
  EXPECT_THAT(refused(least_config, {"data.classes=3, 4", "train.ignore_index=4"}), HasSubstr("leaves out"));
  EXPECT_THAT(refused(least_config, {"data.classes=3, 4", "train.loss=mse"}), HasSubstr("not for this train.loss"));
  EXPECT_THAT(refused(least_config, {"data.classes=3, 4, 5", "train.loss=bce"}), HasSubstr("two labels for bce"));
}

TEST_F(ConfigTest, ContradictionsAreRefused) {
  EXPECT_THAT(refused(least_config, {"train.loss=mse", "train.label_smoothing=0.1"}), HasSubstr("only for train.loss"));
  EXPECT_THAT(refused(least_config, {"train.loss=bce", "train.ignore_index=0"}), HasSubstr("only for train.loss"));
  EXPECT_THAT(refused(least_config, {"train.loss=bce", "train.class_weights=1,2"}), HasSubstr("only for train.loss"));
  EXPECT_THAT(refused(least_config, {"train.loss=bce", "data.target_std=2"}), HasSubstr("is not for labels"));
  EXPECT_THAT(refused(least_config, {"train.loss=bce", "train.best_metric=iou"}), HasSubstr("this train.loss"));
  EXPECT_THAT(refused(least_config, {"model.outputs=3", "train.class_weights=1,2"}), HasSubstr("outputs is 3"));
  EXPECT_THAT(refused(least_config, {"model.name=cosmoflow", "model.depth=0"}), HasSubstr("no convolution"));
  EXPECT_THAT(refused(least_config, {"model.name=resnet50", "model.depth=3"}), HasSubstr("not an option"));
  EXPECT_THAT(refused(least_config, {"data.channels=0", "data.mean=0,5"}),
              HasSubstr("has 2 values, but data.channels has 1"));
  EXPECT_THAT(refused(least_config, {"data.mean=1,2", "data.std=1,2,3"}),
              HasSubstr("has 3 values, but data.mean has 2"));
  EXPECT_THAT(refused(least_config, {"data.input_axes=NHW", "data.target_axes=HW"}), HasSubstr("N in both"));
  EXPECT_THAT(refused(least_config + "[layers]\na = relu"), AllOf(HasSubstr("built-in"), HasSubstr("run.ini:6")));
  EXPECT_THAT(refused(least_config, {"model.name="}), HasSubstr("there is no model"));
  EXPECT_THAT(refused("[layers]\na = relu\na = relu"), HasSubstr("run.ini:3: layers.a is repeated"));
  EXPECT_THAT(refused(least_config, {"layers.a="}), HasSubstr("no layer a"));
  EXPECT_THAT(refused(""), HasSubstr("run.ini: data.train is required"));
  EXPECT_THAT(refused("epochs = 1"), AllOf(HasSubstr("before any section"), HasSubstr("[train]")));
}

TEST_F(ConfigTest, BadLinesOfASweepAreRefusedWithAdvice) {
  struct Case {
    std::string line, problem, cure;
  };
  const std::vector<Case> cases{
      {"lr = 1 | 2", "unknown key lr in [sweep]", "optimizer.lr?"},
      {"learning_rate = 1 | 2", "unknown key", "optimizer.lr?"},
      {"train.lr = 1 | 2", "unknown key train.lr", "optimizer.lr?"},
      {"optimiser.name = sgd | adam", "unknown key", "optimizer.name?"},
      {"train.bacth = 1 | 2", "unknown key", "train.batch?"},
      {"layer.Fc = relu", "unknown key", "layers.Fc?"},
      {"trails = 3", "unknown key", "mean trials?"},
      {"layers.fc = relu | tanh", "no layer fc", "under [layers]"},
      {"runtime.threads = 1 | 2", "runtime.threads cannot be swept", "under [runtime]"},
      {"output.dir = a | b", "cannot be swept", "under [output]"},
      {"sweep.halving = 2 | 3", "cannot be swept", "halving under [sweep]"},
      {"optimizer.lr = 0.1 | -1", "optimizer.lr = -1 is not valid", "from 0"},
      {"optimizer.lr = 0,1 | 0,01", "decimal comma", "write 0.1"},
      {"optimizer.name = sgd | adma", "optimizer.name = adma", "nearest is adam"},
      {"optimizer.lr = 0.1 || 0.2", "empty value", "its bar"},
      {"optimizer.lr = 0.1 |", "empty value", "its bar"},
      {"data.input = \"\" | x", "empty value", "its bar"},
      {"optimizer.lr = 0.1, 0.01", "no bars", "Write 0.1 | 0.01."},
      {"optimizer.lr = 0,01", "no bars", "Decimals take a point"},
      {"train.batch = [32, 64]", "no bars", "Write 32 | 64."},
      {"optimizer.name = sgd adam", "no bars", "Write sgd | adam."},
      {"optimizer.name = uniform(0, 1)", "no single number", "bars"},
      {"optimizer.betas = uniform(0.8, 0.9)", "no single number", "bars"},
      {"data.input = uniform(0, 1)", "no single number", "bars"},
      {"optimizer.lr = normal(0, 1)", "no known distribution", "loguniform(a, b)"},
      {"optimizer.lr = 0 | uniform(0, 1)", "between bars", "one distribution"},
      {"optimizer.lr = uniform(0.1)", "two ends", "uniform(a, b)"},
      {"optimizer.lr = uniform(0.1, 0.2", "two ends", "uniform(a, b)"},
      {"optimizer.lr = uniform(0,1, 0,2)", "two ends", "point for decimals"},
      {"optimizer.lr = uniform(, 1)", "two ends", "uniform(a, b)"},
      {"optimizer.lr = uniform(-1, 1)", "optimizer.lr = -1 is not valid", "from 0"},
      {"train.batch = uniform(1.5, 8)", "train.batch = 1.5", "whole number"},
      {"optimizer.clip_norm = uniform(none, 1)", "no number", "two numbers"},
      {"optimizer.lr = uniform(1, 0.1)", "no range", "lower end first"},
      {"train.batch = uniform(8, 8)", "no range", "lower end first"},
      {"optimizer.lr = loguniform(0, 1)", "not above 0", "use uniform"},
      {"optimizer.lr = uniform(0, 1)", "needs sweep.trials", "trials = 20"},
      {"trials = 3", "nothing to vary", "take the section out"},
      {"trials = 10001\ntrain.seed = 1", "sweep.trials = 10001", "to 10000"},
      {"halving = 1\ntrain.seed = 1", "sweep.halving = 1", "from 2"},
      {"metric = mae\ntrain.seed = 1 | 2", "not reported", "loss or accuracy"},
      {"model.width = 8 | 16", "model.width = 8 is not an option", "no other trial"},
  };
  for (const Case& bad : cases) {
    EXPECT_THAT(refused(least_sweep + bad.line),
                AllOf(HasSubstr("run.ini:7: "), HasSubstr(bad.problem), HasSubstr(bad.cure)));
  }
  EXPECT_THAT(refused(least_sweep + "train.seed = 1\nTrain.Seed = 2"),
              HasSubstr("run.ini:8: sweep.train.seed is repeated"));
  EXPECT_THAT(refused(least_config + "[sweep]\ntrain.seed = 1 | 2"),
              AllOf(HasSubstr("run.ini:6: "), HasSubstr("no validation data"), HasSubstr("validation_fraction")));
  EXPECT_THAT(refused(least_config, {"optimizer.lr=1|2"}), HasSubstr("as optimizer.lr under [sweep]"));
  EXPECT_THAT(refused(least_config, {"output.keep=1|2"}), ::testing::Not(HasSubstr("[sweep]")));
  const std::string layered = "[layers]\nFc = linear 1\n[sweep]\n";
  EXPECT_THAT(refused(layered + "layers.fc = linear 2"), HasSubstr("Did you mean layers.Fc?"));
  EXPECT_THAT(refused(layered + "layers.Fc = conv 2 kernel=3, relu"), HasSubstr("Write conv 2 kernel=3 | relu."));
  EXPECT_THAT(refused(layered + "layers.Fc = dropout uniform(0, 1)"), HasSubstr("no single number"));
}

TEST_F(ConfigTest, MalformedOverridesAreUsageErrors) {
  for (const char* assignment : {"", "train.batch", "lr=0.1", ".lr=1", "train.=1"}) {
    EXPECT_THAT(scratch::refusal(ExitCode::usage, [&] { with({assignment}); }), HasSubstr("SECTION.KEY=VALUE"));
  }
  EXPECT_THAT(refused(least_config, {"trian.batch=1"}), HasSubstr("[train]?"));
  EXPECT_THAT(refused(least_config, {"train.bacth=1"}), HasSubstr("--set train.bacth=1: unknown key"));
}

TEST_F(ConfigTest, FilesThatAreNotConfigurationsAreIdentified) {
  const auto refused_path = [](const std::filesystem::path& path) {
    return scratch::refusal(ExitCode::bad_config, [&] { read_settings(path, {}); });
  };
  EXPECT_THAT(refused_path(folder), HasSubstr("it is a folder"));
  EXPECT_THAT(refused_path(folder / "absent/a.ini"), HasSubstr("absent/a.ini: No such file"));
  EXPECT_THAT(refused("\x89HDF\r\n\x1a\n" + std::string(100, '\0')), HasSubstr("binary file"));
  EXPECT_THAT(refused(std::string((1 << 20) + 1, '#')), HasSubstr("too large"));
  EXPECT_LT(refused(std::string(10000, 'x')).size(), 500);
}

}  // namespace
}  // namespace hpctrain::config
