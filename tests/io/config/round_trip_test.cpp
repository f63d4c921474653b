// Settings come back unchanged from the resolved file and from the bytes sent to other ranks.
#include <fmt/core.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cmath>
#include <tuple>

#include "core/log.hpp"
#include "io/config/syntax/spelling.hpp"
#include "tests/io/config/config_fixture.hpp"

namespace hpctrain::config {
namespace {

int64_t any_count(int64_t least, int64_t end) { return *rc::gen::resize(100, rc::gen::inRange(least, end)); }
bool any_flag() { return any_count(0, 2) == 1; }
/// Between 2^-60 and 1/2, with all 53 bits in use.
double any_fraction() {
  return std::ldexp(static_cast<double>(any_count(1LL << 52, 1LL << 53)), -static_cast<int>(any_count(54, 112)));
}

template <typename T>
std::optional<T> perhaps(const T& value) {
  return any_flag() ? std::optional(value) : std::nullopt;
}

std::string any_text() {
  const std::vector<std::string> pieces{
      "a", "B",  " ", "\t", "\n", "\r", ",", "#", ";",      "$",      "{",      "}",      "${HOME}", "${0x41}", "\"",
      "'", "\\", "*", "[",  "=",  ":",  "~", "%", "\u201c", "\u2019", "\u00a0", "\u00e9", "\xe9",    "\x01",    "none"};
  std::string text;
  for (int64_t count = any_count(1, 7); count > 0; --count) text += pieces[any_count(0, std::ssize(pieces))];
  return text;
}

Settings any_settings() {
  const auto any_path = [] { return "/" + any_text() + "/" + any_text(); };
  const std::chrono::duration<double> time(any_flag() ? any_fraction() * 1e6 : 60.0 * any_count(1, 1000));
  const auto any_interval = [&] { return any_flag() ? Interval{.steps = any_count(1, 999)} : Interval{.time = time}; };
  const auto shuffle = Shuffle(any_count(0, 4));
  const bool is_exported = any_flag();
  const std::vector<LayerLine> layers{{"B.1", "conv 8 from=a,b", any_text()}, {"a", "x #${y},", any_text()}};
  return {.data = {{any_path(), any_path()},
                   std::vector(any_count(0, 2), any_path()),
                   any_text(),
                   any_text(),
                   perhaps<std::string>("NHWC"),
                   perhaps<std::string>("N"),
                   std::vector(any_count(0, 2) * 2, any_count(0, 999)),
                   {any_fraction() * 1e30,
                    InputFunction(any_count(0, 2)),
                    {-any_fraction(), any_fraction()},
                    {any_fraction()}},
                   shuffle,
                   shuffle == Shuffle::blocks ? perhaps(any_count(1, 1LL << 50)) : std::nullopt,
                   std::vector(any_count(0, 2), any_path()),
                   {},
                   std::nullopt,
                   std::nullopt,
                   std::nullopt,
                   {0},
                   {1},
                   any_flag() ? Fill{{}, true} : Fill{std::vector(any_count(0, 3), any_fraction())},
                   perhaps<std::filesystem::path>(any_path()),
                   {{any_count(0, 2), any_count(0, 2), any_count(0, 2)}, any_flag(), any_count(0, 3)},
                   Conventions(any_count(0, 2)),
                   perhaps(ValidationSplit::spread),
                   perhaps(any_flag() ? std::vector<int64_t>{any_count(1LL << 42, 1LL << 43), -(1LL << 50)}
                                      : std::vector<int64_t>{})},
          .model = {"custom",
                    std::nullopt,
                    perhaps<std::filesystem::path>(any_path()),
                    is_exported ? std::vector<LayerLine>{} : layers,
                    is_exported ? std::optional<std::filesystem::path>(any_path()) : std::nullopt,
                    is_exported ? perhaps<std::string>("00e5123456789abc") : std::nullopt,
                    {},
                    {},
                    std::vector<std::string>(any_count(0, 3), "B.*")},
          .train = {any_count(1, 1000),
                    any_count(1, 1 << 24),
                    any_flag(),
                    perhaps(any_count(1, 99)),
                    perhaps(any_count(1, 1LL << 39)),
                    std::nullopt,
                    any_flag() ? "loss" : "accuracy",
                    {LossKind::cross_entropy, any_fraction(), std::vector(any_count(0, 4), any_fraction()),
                     perhaps(*rc::gen::arbitrary<int64_t>())},
                    perhaps(Precision(any_count(0, 3))),
                    *rc::gen::arbitrary<uint64_t>(),
                    any_flag()},
          .optimizer = {OptimizerKind::sgd, any_fraction(), any_flag(), any_fraction(), any_fraction(), any_fraction(),
                        any_fraction(), perhaps(any_fraction())},
          .schedule = {ScheduleKind::step,
                       any_fraction(),
                       any_count(0, 999),
                       {any_count(0, 999), any_count(0, 999)},
                       any_fraction()},
          .runtime = {perhaps(DeviceKind(any_count(0, 2))), std::vector<std::string>(any_count(0, 2), "GPU-a1"),
                      perhaps(any_count(1, 99)), time, perhaps(2 * time)},
          .output = {any_path(), any_interval(), any_interval(), any_count(1, 99)}};
}

/// Every field but the layers.
auto fields_of(const Settings& settings) {
  const auto& [data, model, train, optimizer, schedule, runtime, output, search] = settings;
  return std::tuple(
      std::tie(data.train, data.validation, data.input, data.target, data.input_axes, data.target_axes, data.channels,
               data.transform.scale, data.transform.function, data.transform.mean, data.transform.std, data.shuffle,
               data.window, data.train_targets, data.fill, data.stage_dir, data.augment.flip, data.augment.rot90,
               data.augment.shift, data.conventions, data.validation_split, data.classes),
      std::tie(model.name, model.outputs, model.init, model.file, model.graph, model.freeze),
      std::tie(train.epochs, train.batch, train.drop_last, train.micro_batch, train.max_steps, train.patience,
               train.best_metric, train.loss.kind, train.loss.sum, train.loss.label_smoothing, train.loss.class_weights,
               train.loss.ignore_index, train.precision, train.seed, train.deterministic, train.recompute,
               train.bf16_exchange),
      std::tie(optimizer.kind, optimizer.momentum, optimizer.nesterov, optimizer.beta1, optimizer.beta2, optimizer.eps,
               optimizer.weight_decay, optimizer.clip_norm),
      std::tie(schedule.kind, schedule.lr, schedule.warmup_steps, schedule.milestones, schedule.gamma),
      std::tie(runtime.device, runtime.gpus, runtime.threads, runtime.timeout, runtime.time_limit, runtime.cuda_graph,
               output.dir, output.log_every.steps, output.log_every.time, output.checkpoint_every.steps,
               output.checkpoint_every.time, output.keep));
}

bool same_settings(const Settings& left, const Settings& right) {
  const auto same_layer = [](const LayerLine& a, const LayerLine& b) {
    return a.name == b.name && a.definition == b.definition;
  };
  return fields_of(left) == fields_of(right) && std::ranges::equal(left.model.layers, right.model.layers, same_layer);
}

TEST_F(ConfigTest, AnySettingsRoundTrip) {
  EXPECT_TRUE(rc::check([&] {
    const Settings settings = any_settings();
    RC_LOG(to_ini(settings));
    RC_ASSERT(same_settings(read(to_ini(settings)), settings));
    const Settings received = deserialize_settings(serialize(settings));
    RC_ASSERT(same_settings(received, settings));
    RC_ASSERT(
        std::ranges::equal(received.model.layers, settings.model.layers, {}, &LayerLine::origin, &LayerLine::origin));
  }));
}

TEST_F(ConfigTest, AnyTextIsReadOrRefused) {
  EXPECT_TRUE(rc::check([&] {
    for (const char* start : {"", "[data]\nvalidation=", "[data]\nmean=", "[output]\nlog_every=", "[layers]\n",
                              "[model]\nfreeze=", "[data]\naugment="}) {
      try {
        const Settings settings = read(least_config + start + any_text() + any_text());
        RC_ASSERT(same_settings(read(to_ini(settings)), settings));
      } catch (const Error& fault) {
        RC_ASSERT(fault.code() == ExitCode::bad_config && !fault.advice().empty());
      }
    }
  }));
}

/// Returns all fields but the origins that messages name.
auto fields_without_origins(const SweepConfig& sweep) {
  std::vector<std::tuple<std::vector<std::string>, std::string, bool, int64_t>> trials;
  for (const auto& [values, settings, conflict, epochs] : sweep.trials) {
    trials.emplace_back(values, settings.empty() ? "" : to_ini(deserialize_settings(settings)), conflict.empty(),
                        epochs);
  }
  const auto& [ranks_per_trial, count, metric, halving, min_epochs] = sweep.search;
  return std::tuple(ranks_per_trial, count, metric, halving, min_epochs, sweep.keys, trials, sweep.resolved);
}

TEST_F(SweepTest, AnySweepRoundTrips) {
  EXPECT_TRUE(rc::check([&] {
    const log::WarningsOff quiet;
    const auto any_value = [] { return as_alternative(spelled_as_item("a|" + any_text())); };
    const std::vector<std::string> lines{
        "data.input = " + any_value() + " | " + any_value(),
        "data.train = " + any_value() + ", " + any_value() + "|" + any_value(),
        "model.init = none | " + any_value(),
        "layers.A = relu | add from=a,b",
        "train.seed = uniform(0, 18446744073709551615)",
        "train.epochs = 2 | 3",
        "train.loss = cross_entropy | mse | dice + 1/3*cross_entropy\ntrain.ignore_index = none | -1",
        fmt::format("optimizer.lr = loguniform({}, 1)", any_fraction()),
        "optimizer.betas = 0.5, 0.6 | (1/3, 0.7)",
        "halving = 3\nmin_epochs = 2\nranks_per_trial = 4"};
    std::string text = "[data]\ntrain = t\nvalidation = v\n[layers]\nA = tanh\n[train]\nseed = 5\n[sweep]\n";
    text += "trials = 2\ntrain.batch = 1 | 2\n";
    for (const std::string& line : lines) text += any_flag() ? line + "\n" : "";
    RC_LOG(text);
    const SweepConfig first = configuration(text).sweep.value();
    const SweepConfig again = read_configuration(put("other/resolved.ini", first.resolved), {}).sweep.value();
    RC_ASSERT(fields_without_origins(again) == fields_without_origins(first));
  }));
}

TEST_F(SweepTest, OtherRanksGetTheWholeSweep) {
  const SweepConfig sent =
      sweep("ranks_per_trial = 4\ntrials = 2\nmetric = accuracy\nhalving = 3\nmin_epochs = 5\nmodel.width = 8 | auto");
  const SweepConfig received = deserialize_sweep(serialize(sent));
  EXPECT_EQ(fields_without_origins(received), fields_without_origins(sent));
  EXPECT_THAT(received.trials.at(0).conflict, ::testing::HasSubstr("is not an option"));
}

TEST_F(ConfigTest, OrdinarySettingsAreWrittenPlainly) {
  const std::string text = to_ini(read("[data]\ntrain=/d/t-*.h5\n[optimizer]\nlr=.1\n[layers]\ns=add from=a,b"));
  for (const char* line : {"\ntrain = /d/t-*.h5\n", "\nlr = 0.1\n", "\ntimeout = 5m\n", "\ns = add from=a,b\n"}) {
    EXPECT_THAT(text, ::testing::HasSubstr(line));
  }
}

}  // namespace
}  // namespace hpctrain::config
