#include <fmt/core.h>

#include <algorithm>

#include "core/error.hpp"
#include "core/log.hpp"
#include "core/text.hpp"
#include "io/config/config.hpp"
#include "io/config/differences.hpp"
#include "io/config/keys.hpp"
#include "io/config/sweep/sweep.hpp"
#include "io/config/syntax/spelling.hpp"

namespace hpctrain::config {
namespace {

/// Returns the file name of a path as a key prints it, perhaps in quotes.
std::string printed_file_name(const std::string& printed) {
  const std::string path(unquoted(printed).value_or(printed));
  return path.substr(std::min(path.rfind('/'), path.size()));
}

bool run_allows_change(Resume resume, const std::string& was, const std::string& is) {
  switch (resume) {
    case Resume::fixed: break;
    case Resume::may_change:
    case Resume::fixed_in_sweep:
    case Resume::may_grow:
    case Resume::same_data: return true;
    case Resume::auto_keeps:
    case Resume::may_be_auto: return is == "auto";
    case Resume::same_file_name: return printed_file_name(was) == printed_file_name(is);
  }
  return false;
}

/// A trial that has yet to start has no stored value for `auto` to stand for.
bool sweep_allows_change(Resume resume, const std::string& was, const std::string& is) {
  return resume != Resume::fixed_in_sweep && resume != Resume::auto_keeps && resume != Resume::may_be_auto &&
         run_allows_change(resume, was, is);
}

std::string change_text(const Difference& change) {
  return fmt::format("{} was {} and is now {}", change.name, change.was, change.is);
}

void refuse_changes(const Settings& stored, const Settings& now, decltype(&run_allows_change) allows, const char* what,
                    const char* more_advice) {
  std::vector<std::string> refused;
  for (const Key* listed : keys_of(stored, now)) {
    const Key& key = *listed;
    if (key.section == sweep_section) continue;
    const std::string was = key.print(stored);
    const std::string is = key.print(now);
    if (was != is && !allows(key.resume, was, is)) refused.push_back(change_text({key.full_name(), was, is}));
  }
  for (const auto& change : layer_differences(stored.model.layers, now.model.layers))
    refused.push_back(change_text(change));
  if (refused.empty()) return;
  throw Error(ExitCode::bad_config,
              fmt::format("the {} in {} cannot resume with other settings: {}", what, now.output.dir.string(),
                          join(refused, "; ")),
              fmt::format("Put the old values back to resume it, or pass --fresh to start again. {}", more_advice));
}

/// What `normalize = channels` measured at the start is not measured again.
template <typename Scaled>
void keep_measured(const Scaled& stored, Scaled& now) {
  if (is_neutral(now.transform.mean, 0)) now.transform.mean = stored.transform.mean;
  if (is_neutral(now.transform.std, 1)) now.transform.std = stored.transform.std;
  if (is_neutral(now.target_mean, 0)) now.target_mean = stored.target_mean;
  if (is_neutral(now.target_std, 1)) now.target_std = stored.target_std;
}

}  // namespace

void check_same_sweep(const Settings& stored, const Settings& now) {
  refuse_changes(stored, now, sweep_allows_change, "sweep", "To keep both sweeps, choose another output.dir.");
}

void keep_data_choices(const Settings& stored, Configuration& now) {
  SweepConfig& sweep = now.sweep.value();
  for (const Key& key : all_keys()) {
    if (key.section != "data" || key.resume != Resume::auto_keeps) continue;
    const Entry kept{key.section, key.name, key.print(stored), "the sweep's settings", "/"};
    if (kept.value == "auto" || key.print(now.settings) != "auto" ||
        std::ranges::count(sweep.keys, key.full_name()) > 0)
      continue;
    key.parse(kept, now.settings);
    for (TrialConfig& trial : sweep.trials) {
      if (trial.settings.empty()) continue;
      Settings settings = deserialize_settings(trial.settings);
      key.parse(kept, settings);
      trial.settings = serialize(settings);
    }
  }
}

void check_resumable(const Settings& stored, Settings& now) {
  // The run may have taken these from its starting weights, which are not read again.
  if (now.model.init && !now.data.states_input_scaling) {
    now.data.transform = stored.data.transform;
    now.data.normalize = stored.data.normalize;
  }
  if (now.model.init && !now.data.states_target_scaling) {
    now.data.target_mean = stored.data.target_mean;
    now.data.target_std = stored.data.target_std;
  }
  if (now.data.normalize == Normalize::channels) keep_measured(stored.data, now.data);
  for (auto& [name, section] : now.data.sections) {
    const auto was = stored.data.sections.find(name);
    if (was == stored.data.sections.end()) continue;
    if (now.model.init && is_unscaled(now.data, name)) {
      section.transform = was->second.transform;
      section.normalize = was->second.normalize;
    } else if (settings_of_section(now.data, name).normalize != Normalize::channels) {
      continue;
    }
    keep_measured(was->second, section);
  }
  refuse_changes(stored, now, run_allows_change, "run",
                 "To go on from its weights with the new settings, choose another output.dir and name its safetensors "
                 "file in model.init.");
  for (const Key& key : all_keys()) {
    if (key.resume != Resume::auto_keeps) continue;
    key.parse({key.section, key.name, key.print(stored), "the checkpoint's settings", "/"}, now);
  }
  if (stored.train.epochs == now.train.epochs) return;
  log::warning(
      fmt::format("{}, so the schedule {}",
                  change_text({"train.epochs", std::to_string(stored.train.epochs), std::to_string(now.train.epochs)}),
                  now.train.epochs > stored.train.epochs ? "stretches" : "shrinks"),
      "The steps to come follow the new length, so a `cosine` or `linear` learning rate jumps here.");
}

}  // namespace hpctrain::config
