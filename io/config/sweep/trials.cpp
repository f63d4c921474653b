#include "io/config/sweep/trials.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/config/consistency.hpp"
#include "io/config/key_names.hpp"
#include "io/config/keys.hpp"
#include "io/config/sweep/swept_key.hpp"
#include "io/config/values/values.hpp"

namespace hpctrain::config {
namespace {

using SweptKeys = std::vector<SweptKey>;
/// A trial, as the number of each key's choice; 0 for a distribution. Points compare in grid order.
using Point = std::vector<size_t>;

/// Returns settings with only the keys of [sweep] and the seed of its draws.
Settings outside_sweep(const RawConfig& raw_config) {
  Settings settings{};
  for (const Key& key : all_keys()) {
    if (key.section == sweep_section || key.full_name() == "train.seed")
      key.parse(raw_config.entry(key.full_name()), settings);
  }
  return settings;
}

/// The result saturates at `most_trials` + 1.
int64_t grid_size(const SweptKeys& keys) {
  int64_t size = 1;
  for (const SweptKey& key : keys) size = std::min(size * std::ssize(key.choices), most_trials + 1);
  return size;
}

std::vector<Point> whole_grid(const SweptKeys& keys) {
  std::vector<Point> points(grid_size(keys), Point(keys.size()));
  for (size_t trial = 0; trial < points.size(); ++trial) {
    for (size_t index = keys.size(), rest = trial; index-- > 0; rest /= keys[index].choices.size()) {
      points[trial][index] = rest % keys[index].choices.size();
    }
  }
  return points;
}

/// Draws until `Points`, which is a set if none may repeat, holds `count`.
template <typename Points>
std::vector<Point> drawn_points(const SweptKeys& keys, uint64_t seed, int64_t count) {
  std::vector<ShuffledChoices> shuffled_choices;
  shuffled_choices.reserve(keys.size());
  for (const SweptKey& key : keys)
    shuffled_choices.emplace_back(std::max<size_t>(key.choices.size(), 1), seed, key.line.key);
  Points points;
  for (Point point(keys.size()); std::ssize(points) < count; points.insert(points.end(), point)) {
    std::ranges::transform(shuffled_choices, point.begin(), &ShuffledChoices::next);
  }
  return {points.begin(), points.end()};
}

std::vector<Point> choose_points(const SweptKeys& keys, const Settings& outside, const RawConfig& raw_config) {
  const std::optional<int64_t> trials = outside.search.trials;
  const auto random = std::ranges::find_if(keys, [](const SweptKey& key) { return key.distribution.has_value(); });
  if (random != keys.end()) {
    if (!trials) random->line.refuse("needs sweep.trials", "Under [sweep], say how many to draw, as in `trials = 20`.");
    return drawn_points<std::vector<Point>>(keys, outside.train.seed, *trials);
  }
  const int64_t size = grid_size(keys);
  if (trials && *trials < size) return drawn_points<std::set<Point>>(keys, outside.train.seed, *trials);
  if (size > most_trials) {
    refuse_at(keys.front().line.origin, fmt::format("the grid of [sweep] has more than {} trials", most_trials),
              "Give fewer values, or try a random part of it, as in `trials = 100`.");
  }
  if (trials > size) {
    log::warning(fmt::format("{}: sweep.trials = {}, but the grid has only {}", raw_config.entry("sweep.trials").origin,
                             *trials, counted(size, "trial")),
                 "Each combination of values runs once.");
  }
  return whole_grid(keys);
}

std::vector<Choice> choices_at(const Point& point, const SweptKeys& keys, uint64_t seed, int64_t trial) {
  std::vector<Choice> choices;
  for (size_t index = 0; index < keys.size(); ++index) {
    const SweptKey& key = keys[index];
    if (key.distribution) {
      Entry entry = varied_entry(key.line);
      entry.value = draw(*key.distribution, seed, key.line.key, trial);
      choices.push_back({entry, entry.value});
    } else {
      choices.push_back(key.choices[point[index]]);
    }
  }
  return choices;
}

/// This is far quicker than parsing the whole configuration again for each trial.
void apply_choice(const Entry& entry, Settings& settings) {
  if (const Key* const key = find_key(entry.full_name())) {
    key->parse(entry, settings);
  } else {
    *std::ranges::find(settings.model.layers, entry.key, &LayerLine::name) = layer_of(entry);
  }
}

/// Warns of each key that has no effect once, however many trials have it.
class IdleCounts {
 public:
  void add_trial(const std::vector<IdleKey>& keys) {
    ++trials_;
    for (const IdleKey& key : keys) {
      const auto seen = std::ranges::find_if(seen_, [&](const auto& other) { return other.first.name == key.name; });
      ++(seen == seen_.end() ? seen_.emplace_back(key, 0) : *seen).second;
    }
  }

  void warn() const {
    for (const auto& [key, count] : seen_) {
      log::warning(count == trials_ ? key.problem : fmt::format("{} in {} of {} trials", key.problem, count, trials_),
                   key.advice);
    }
  }

 private:
  std::vector<std::pair<IdleKey, int64_t>> seen_;
  int64_t trials_ = 0;
};

/// The keys that change what a validation metric measures, or its unit.
std::set<std::string> keys_that_define(const std::string& metric, const DataSettings& data) {
  // If these were swept, the luckiest choice of held-out rows would win.
  std::set<std::string> keys{
      "data.validation_fraction", "data.validation_split", "data.lead", "data.weight", "data.missing", "train.rollout"};
  const bool of_values = metric == "mae" || metric == "rmse";
  if (!of_values) keys.insert({"data.classes", "train.ignore_index"});
  if (!of_values && metric != "loss") return keys;
  if (metric != "rmse") keys.insert("data.target_std");
  keys.insert({"data.validation", "data.validation_target", "data.validation_targets"});
  if (data.validation_fraction || !data.validation_target) keys.insert("data.target");
  if (data.validation_fraction) keys.insert({"data.train", "data.train_targets"});
  if (metric != "loss") return keys;
  keys.insert({"train.loss", "train.class_weights", "train.label_smoothing", "train.pos_weight"});
  for (const auto& [name, section] : data.sections) {
    for (const char* key : {".target", ".loss", ".target_std", ".normalize"}) keys.insert("data." + name + key);
  }
  return keys;
}

void find_unlike_scores(const SweptKeys& keys, const Settings& first, SweepConfig& sweep) {
  const std::string& metric = sweep.search.metric;
  const std::string other = first.train.loss.score_name();
  for (size_t index = 0; index < keys.size(); ++index) {
    const Entry& line = keys[index].line;
    // Normalising by channels changes the unit of values.
    const bool rescales = line.key == "data.normalize" && !first.train.loss.takes_logits() && metric != "rmse";
    if (!rescales && !keys_that_define(metric, first.data).contains(line.key)) continue;
    std::set<std::string> values;
    for (const TrialConfig& trial : sweep.trials) {
      if (!trial.settings.empty()) values.insert(trial.values[index]);
    }
    if (values.size() < 2) continue;
    sweep.unlike_scores = fmt::format("{}: {} changes what the validation {} measures, so it cannot rank the trials",
                                      line.origin, line.key, metric);
    if (rescales) {
      sweep.unlike_scores_advice = "Set sweep.metric = rmse, which is in the stored units.";
    } else if (other != metric && !keys_that_define(other, first.data).contains(line.key)) {
      sweep.unlike_scores_advice = fmt::format("Set sweep.metric to one that they share, such as {}.", other);
    } else {
      sweep.unlike_scores_advice = fmt::format("Give {} one value, and run a sweep for each.", line.key);
      return;
    }
  }
}

std::string resolved_sweep(Settings first, const SweptKeys& keys, uint64_t seed) {
  first.train.seed = seed;  // The draws follow this seed, even if the trials have their own.
  std::string text = to_ini(first) + fmt::format("\n[{}]\n", sweep_section);
  for (const Key& key : all_keys()) {
    if (key.section == sweep_section) text += fmt::format("{} = {}\n", key.name, key.print(first));
  }
  for (const SweptKey& key : keys) text += fmt::format("{} = {}\n", key.line.key, key.resolved());
  return text;
}

[[noreturn]] void refuse_all(const std::vector<Error>& conflicts) {
  const Error& first = conflicts.front();
  const auto is_alike = [&](const Error& other) { return std::string_view(other.what()) == first.what(); };
  throw Error(
      ExitCode::bad_config,
      fmt::format("{}{}", first.what(),
                  std::ranges::all_of(conflicts, is_alike) ? "" : "; no other trial's values go together either"),
      first.advice());
}

}  // namespace

Configuration expand_sweep(RawConfig raw_config) {
  SweptKeys keys;
  for (const RawConfig::Swept& swept : raw_config.swept()) keys.push_back(read_swept_key(swept));
  const Settings outside = outside_sweep(raw_config);
  const std::vector<Point> points = choose_points(keys, outside, raw_config);

  SweepConfig sweep{outside.search};
  for (const SweptKey& key : keys) sweep.keys.push_back(key.line.key);
  Settings settings;
  std::optional<Settings> first_usable;
  std::vector<Error> conflicts;
  IdleCounts idle;
  for (const Point& point : points) {
    const std::vector<Choice> choices = choices_at(point, keys, outside.train.seed, std::ssize(sweep.trials));
    for (const Choice& choice : choices) raw_config.set(choice.entry);
    if (sweep.trials.empty()) settings = raw_config.settings();
    TrialConfig& trial = sweep.trials.emplace_back();
    for (const Choice& choice : choices) {
      apply_choice(choice.entry, settings);
      trial.values.push_back(choice.text);
    }
    trial.epochs = settings.train.epochs;
    try {
      check_consistency(settings, raw_config);
    } catch (const Error& conflict) {
      trial.conflict = conflicts.emplace_back(conflict).what();
      continue;
    }
    trial.settings = serialize(settings);
    idle.add_trial(idle_keys(settings, raw_config));
    if (!first_usable) first_usable = settings;
  }
  if (!first_usable) refuse_all(conflicts);
  idle.warn();
  find_unlike_scores(keys, *first_usable, sweep);
  sweep.resolved = resolved_sweep(*first_usable, keys, outside.train.seed);
  return {std::move(*first_usable), std::move(sweep)};
}

}  // namespace hpctrain::config
