#include "io/report/run_files.hpp"

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>

namespace hpctrain::report {
namespace {

using Json = nlohmann::json;

/// Beyond it, a double does not hold every whole number.
constexpr double largest_count = 0x1p53;

bool is_count(double value) { return value >= 0 && value <= largest_count; }

/// The numbers and texts in one line's object, and in its `baseline` as "baseline.NAME". For millions of lines, this is
/// much quicker than a tree.
class FlatRecord final : public nlohmann::json_sax<Json> {
 public:
  bool parse(std::string_view line) {
    members_.clear();
    depth_ = 0;
    in_baseline_ = false;
    return Json::sax_parse(line.begin(), line.end(), this);
  }
  double number(std::string_view name) const {
    const auto member = std::ranges::find(members_, name, &Member::name);
    return member == members_.end() ? absent : member->number;
  }
  std::string_view text(std::string_view name) const {
    const auto member = std::ranges::find(members_, name, &Member::name);
    return member == members_.end() ? std::string_view() : member->text;
  }

  bool key(std::string& name) override {
    if (depth_ == 1) {
      in_baseline_ = name == "baseline";
      members_.push_back({name});
    } else if (depth_ == 2 && in_baseline_) {
      members_.push_back({"baseline." + name});
    }
    return true;
  }
  bool string(std::string& value) override {
    if (is_in_member()) members_.back().text = value;
    return true;
  }
  bool number_float(double value, const std::string& /*written*/) override { return take(value); }
  bool number_integer(int64_t value) override { return take(static_cast<double>(value)); }
  bool number_unsigned(uint64_t value) override { return take(static_cast<double>(value)); }
  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool binary(binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return ++depth_ > 0; }
  bool end_object() override { return --depth_ >= 0; }
  bool start_array(size_t /*size*/) override { return ++depth_ > 1; }
  bool end_array() override { return --depth_ >= 0; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& /*fault*/) override {
    return false;
  }

 private:
  struct Member {
    std::string name;
    double number = absent;
    std::string text;
  };

  bool is_in_member() const { return (depth_ == 1 || (depth_ == 2 && in_baseline_)) && !members_.empty(); }
  bool take(double value) {
    if (is_in_member()) members_.back().number = value;
    return true;
  }

  std::vector<Member> members_;
  int64_t depth_ = 0;
  bool in_baseline_ = false;
};

void add_record(const FlatRecord& record, Metrics& metrics) {
  const auto count = [&](std::string_view name) { return is_count(record.number(name)) ? record.number(name) : 0; };
  if (!is_count(record.number("step"))) return;
  const auto step = static_cast<int64_t>(count("step"));
  const std::string_view event = record.text("event");
  if (event == "step") {
    metrics.steps.push_back({step, record.number("loss"), record.number("lr"), record.number("seconds")});
  } else if (event == "validation") {
    metrics.validations.push_back({step, static_cast<int64_t>(count("epoch"))});
    for (size_t index = 0; index < metric_names.size(); ++index) {
      const std::string name(metric_names.at(index));
      metrics.validations.back().metrics.at(index) = record.number(name);
      metrics.validations.back().baselines.at(index) = record.number("baseline." + name);
    }
  } else if (event == "gpu" && is_count(record.number("utilisation")) && !record.text("gpu_uuid").empty()) {
    metrics.gpus[std::string(record.text("gpu_uuid"))] +=
        {1, std::min(count("utilisation") / 100, 1.0), count("memory_used"), count("memory_total")};
  }
}

template <typename Record>
void put_in_order(std::vector<Record>& records) {
  if (std::ranges::adjacent_find(records, std::greater_equal(), &Record::step) == records.end()) return;
  std::map<int64_t, Record> latest;
  for (const Record& record : records) latest[record.step] = record;
  records.clear();
  for (const auto& [step, record] : latest) records.push_back(record);
}

std::ifstream open_if_file(const std::filesystem::path& path) {
  std::error_code unreadable;
  return std::filesystem::is_regular_file(path, unreadable) ? std::ifstream(path) : std::ifstream();
}

Json parse_file(const std::filesystem::path& path) {
  std::string text;
  std::getline(open_if_file(path), text, '\0');
  return Json::parse(text, nullptr, false);
}

}  // namespace

double LoggedValidation::metric(std::string_view name) const {
  const auto* const found = std::ranges::find(metric_names, name);
  return found == metric_names.end() ? absent : metrics.at(found - metric_names.begin());
}

double LoggedValidation::baseline(std::string_view name) const {
  const auto* const found = std::ranges::find(metric_names, name);
  return found == metric_names.end() ? absent : baselines.at(found - metric_names.begin());
}

GpuLoad& GpuLoad::operator+=(const GpuLoad& more) {
  readings += more.readings;
  utilisation += more.utilisation;
  most_used = std::max(most_used, more.most_used);
  memory = std::max(memory, more.memory);
  return *this;
}

int64_t Metrics::last_step() const {
  return std::max(steps.empty() ? 0 : steps.back().step, validations.empty() ? 0 : validations.back().step);
}

Metrics read_metrics(const std::filesystem::path& path, WithSteps with_steps) {
  Metrics metrics;
  FlatRecord record;
  std::ifstream file = open_if_file(path);
  for (std::string whole; std::getline(file, whole);) {
    // A host that dies may leave zeros where its last lines were to be.
    const std::string_view line = std::string_view(whole).substr(whole.rfind('\0') + 1);
    if (with_steps == WithSteps::no && line.starts_with(R"({"event":"step")")) continue;
    if (record.parse(line)) add_record(record, metrics);
  }
  put_in_order(metrics.steps);
  put_in_order(metrics.validations);
  return metrics;
}

std::vector<PlacedRank> read_placement(const std::filesystem::path& path) try {
  const Json list = parse_file(path);
  if (!list.is_array()) return {};
  std::vector<PlacedRank> ranks;
  for (const Json& entry : list) {
    const auto text = [&](const char* name) {
      return entry.contains(name) && entry[name].is_string() ? entry[name].get<std::string>() : "";
    };
    ranks.push_back({text("host"), text("device"), text("gpu_uuid")});
    for (const Json& cpu : entry.value("cpus", Json())) {
      if (cpu.is_number_unsigned() && cpu < INT32_MAX) ranks.back().cpus.push_back(cpu.get<int>());
    }
  }
  return ranks;
} catch (const Json::exception&) {
  return {};
}

Confusion read_confusion(const std::filesystem::path& path) try {
  const Json object = parse_file(path);
  const auto step = object.at("step").get<double>();
  auto counts = object.at("counts").get<std::vector<std::vector<double>>>();
  const auto is_sound = [&](const auto& row) {
    return row.size() == counts.size() && std::ranges::all_of(row, is_count);
  };
  if (!is_count(step) || !std::ranges::all_of(counts, is_sound)) return {};
  return {static_cast<int64_t>(step), std::move(counts)};
} catch (const Json::exception&) {
  return {};
}

}  // namespace hpctrain::report
