#include "io/sweep/sweep_folder.hpp"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/atomic_file.hpp"
#include "io/output/output_folder.hpp"

namespace hpctrain::sweep {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr std::string_view sweep_format = "hpctrain-sweep";
constexpr int64_t sweep_version = 1;
constexpr std::string_view trial_prefix = "trial-";

// JSON holds only UTF-8, but a value or a path may hold any bytes, and must read back as it was.
Json exact_text(const std::string& text) try {
  Json json = text;
  json.dump();
  return json;
} catch (const Json::type_error&) {
  return std::vector<uint8_t>(text.begin(), text.end());
}

std::string text_in(const Json& json) {
  if (!json.is_array()) return json.get<std::string>();
  const auto bytes = json.get<std::vector<uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

Json exact_texts(const std::vector<std::string>& texts) {
  Json list = Json::array();
  for (const std::string& text : texts) list.push_back(exact_text(text));
  return list;
}

std::vector<std::string> texts_in(const Json& list) {
  std::vector<std::string> texts;
  for (const Json& text : list) texts.push_back(text_in(text));
  return texts;
}

void write_json(const fs::path& path, const Json& json) { files::write_file(path, {json.dump(1), "\n"}); }

/// Returns nothing if there is no such file. An unreadable file throws, as it must not pass for a missing one.
std::optional<Json> read_json(const fs::path& path) {
  std::ifstream file(path);
  if (!file && (errno == ENOENT || errno == ENOTDIR)) return std::nullopt;
  if (!file) {
    throw Error(ExitCode::bad_data, fmt::format("cannot read {}: {}", path.string(), std::strerror(errno)),
                "Check the storage, and your rights there.");
  }
  return Json::parse(file);
}

bool is_sweep(const Json& json) { return json.is_object() && json.value("format", Json()) == sweep_format; }

void require(bool holds) {
  if (!holds) throw std::invalid_argument("a value is out of range");
}

TrialRecord read_record(const fs::path& path) try {
  TrialRecord record;
  const std::optional<Json> json = read_json(path);
  if (!json) return record;
  for (const Json& rung : json->at("rungs")) {
    RungResult& result =
        record.results.emplace_back(RungResult{rung.at("step"), rung.at("epoch"), rung.at("finished")});
    for (const auto& [name, value] : rung.at("metrics").items()) result.metrics.push_back({name, value});
  }
  record.data = json->at("data");
  if (!json->contains("fault")) return record;
  record.fault = json->at("fault") == "diverged" ? TrialFault::diverged : TrialFault::unfit;
  record.problem = text_in(json->at("problem"));
  return record;
} catch (const Json::exception&) {
  throw Error(ExitCode::bad_data, path.string() + " is damaged",
              "Restore it, or remove that trial's folder to have the trial trained again.");
}

std::optional<SweepState> read_design(const fs::path& path) try {
  const std::optional<Json> json = read_json(path);
  if (!json || !is_sweep(*json)) return std::nullopt;
  if (const int64_t version = json->at("version"); version > sweep_version) {
    throw Error(ExitCode::bad_data,
                fmt::format("{} is of format version {}, from a later hpctrain", path.string(), version),
                "Use the hpctrain that wrote it, or a newer one.");
  }
  SweepState sweep{texts_in(json->at("keys")), json->at("metric"), std::nullopt, json->at("min_epochs"),
                   text_in(json->at("settings"))};
  if (!json->at("halving").is_null()) sweep.halving = json->at("halving").get<int64_t>();
  sweep.micro_batch_follows_ranks = json->value("micro_batch_follows_ranks", true);
  for (const Json& trial : json->at("trials")) {
    sweep.trials.push_back({texts_in(trial.at("values")), trial.at("epochs")});
    require(sweep.trials.back().values.size() == sweep.keys.size());
  }
  require(sweep.halving.value_or(2) >= 2 && !sweep.trials.empty());
  return sweep;
} catch (const Error&) {
  throw;
} catch (const std::exception&) {
  throw Error(ExitCode::bad_data, path.string() + " is damaged",
              "Restore it, or add --fresh to move the sweep aside and start again.");
}

}  // namespace

std::string trial_name(int64_t trial) { return fmt::format("{}{:03}", trial_prefix, trial); }

bool SweepFolder::holds_sweep() const {
  std::ifstream file(output::OutputFolder(dir_).sweep_design());
  return file && is_sweep(Json::parse(file, nullptr, false));
}

std::optional<SweepState> SweepFolder::read() const {
  std::optional<SweepState> sweep = read_design(output::OutputFolder(dir_).sweep_design());
  for (int64_t number = 0; sweep && number < std::ssize(sweep->trials); ++number)
    sweep->trials[number].record = read_record(output::OutputFolder(trial(number)).trial_record());
  return sweep;
}

void SweepFolder::write(const SweepState& sweep) const {
  Json trials = Json::array();
  for (const Trial& trial : sweep.trials)
    trials.push_back({{"values", exact_texts(trial.values)}, {"epochs", trial.epochs}});
  write_json(output::OutputFolder(dir_).sweep_design(), {{"format", sweep_format},
                                                         {"version", sweep_version},
                                                         {"metric", sweep.metric},
                                                         {"halving", sweep.halving ? Json(*sweep.halving) : Json()},
                                                         {"min_epochs", sweep.min_epochs},
                                                         {"micro_batch_follows_ranks", sweep.micro_batch_follows_ranks},
                                                         {"keys", exact_texts(sweep.keys)},
                                                         {"trials", trials},
                                                         {"settings", exact_text(sweep.settings)}});
}

void SweepFolder::write(int64_t number, const TrialRecord& record) const {
  Json json{{"rungs", Json::array()}, {"data", record.data}};
  for (const RungResult& result : record.results) {
    Json metrics = Json::object();
    for (const Metric& metric : result.metrics) metrics[metric.name] = metric.value;
    json["rungs"].push_back(
        {{"step", result.step}, {"epoch", result.epoch}, {"finished", result.finished}, {"metrics", metrics}});
  }
  if (record.fault != TrialFault::none) {
    json["fault"] = record.fault == TrialFault::diverged ? "diverged" : "unfit";
    json["problem"] = exact_text(record.problem);
  }
  std::error_code told_by_the_write;
  fs::create_directory(trial(number), told_by_the_write);
  write_json(output::OutputFolder(trial(number)).trial_record(), json);
}

std::vector<fs::path> SweepFolder::files() const {
  const output::OutputFolder folder(dir_);
  std::vector<fs::path> files{folder.sweep_design(), folder.sweep_table(), folder.best_config()};
  std::error_code unreadable;
  for (const fs::path& path : fs::directory_iterator(dir_, unreadable)) {
    const std::string name = path.filename();
    if (!name.starts_with(trial_prefix)) continue;
    const std::optional<int64_t> number = parse_integer(name.substr(trial_prefix.size()));
    if (number && name == trial_name(*number)) files.push_back(path);
  }
  return files;
}

void SweepFolder::tidy() const {
  const output::OutputFolder folder(dir_);
  folder.tidy();
  for (const fs::path& file : {folder.sweep_design(), folder.sweep_table(), folder.best_config()})
    files::remove_unfinished(file);
}

void SweepFolder::tidy(int64_t number) const {
  const output::OutputFolder folder(trial(number));
  files::remove_unfinished(folder.trial_record());
  files::remove_unfinished(folder.report());
  files::remove_unfinished(folder.attempts(), "");
}

}  // namespace hpctrain::sweep
