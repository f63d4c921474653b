#include "io/output/metrics_log.hpp"

#include <fcntl.h>

#include <cerrno>
#include <nlohmann/json.hpp>
#include <system_error>

#include "core/error.hpp"
#include "io/files/atomic_file.hpp"
#include "io/files/raw_file.hpp"

namespace hpctrain::output {
namespace {

[[noreturn]] void refuse_metrics(const std::filesystem::path& path, const char* verb, int fault = errno) {
  const std::string reason = std::generic_category().message(fault);
  throw Error(ExitCode::cannot_write, std::string("cannot ") + verb + " " + path.string() + ": " + reason,
              "Check the free space, your quota and your rights there, or set output.dir to another folder.");
}

bool survives_rewind(const std::string& line, int64_t step, int64_t validated_step) {
  const nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
  if (!record.is_object()) return false;
  const auto at = record.find("step");
  if (at == record.end() || !at->is_number()) return true;
  const bool is_validation = record.contains("event") && record["event"] == "validation";
  return *at <= step && (!is_validation || *at <= validated_step);
}

void add_scores(nlohmann::ordered_json& record, const Scores& scores) {
  for (const auto& [name, value] : scores.metrics) record[std::string(name)] = value;
  // NaN is written as null.
  if (!scores.dice_by_class.empty()) record["dice_by_class"] = scores.dice_by_class;
  if (!scores.rmse_by_channel.empty()) record["rmse_by_channel"] = scores.rmse_by_channel;
  if (!scores.rmse_by_step.empty()) record["rmse_by_step"] = scores.rmse_by_step;
}

}  // namespace

std::optional<double> Scores::find(std::string_view name) const {
  for (const auto& [metric, value] : metrics) {
    if (metric == name) return value;
  }
  return std::nullopt;
}

std::string validation_json(const std::optional<StepNumbers>& after, const ValidationScores& scores) {
  nlohmann::ordered_json record{{"event", "validation"}};
  if (after) {
    record["step"] = after->step;
    record["epoch"] = after->epoch;
  }
  record["samples"] = scores.samples;
  add_scores(record, scores.model);
  add_scores(record["baseline"], scores.baseline);
  for (const HeadScores& head : scores.heads) {
    add_scores(record["heads"][head.name], head.model);
    add_scores(record["heads"][head.name]["baseline"], head.baseline);
  }
  return record.dump();
}

MetricsLog::MetricsLog(std::filesystem::path path, MetricsListener listener)
    : path_(std::move(path)), file_(path_, std::ios::app), listener_(std::move(listener)) {
  check();
}

void MetricsLog::write(const StepRecord& record) {
  write_line(nlohmann::ordered_json{{"event", "step"},
                                    {"step", record.step},
                                    {"epoch", record.epoch},
                                    {"loss", record.loss},
                                    {"lr", record.lr},
                                    {"seconds", record.seconds}}
                 .dump());
}

void MetricsLog::write(const ValidationRecord& record) { write_line(validation_json(record.after, record.scores)); }

void MetricsLog::write(const GpuRecord& record) {
  write_line(nlohmann::ordered_json{{"event", "gpu"},
                                    {"step", record.step},
                                    {"rank", record.rank},
                                    {"host", record.host},
                                    {"gpu_uuid", record.uuid},
                                    {"utilisation", record.utilisation},
                                    {"memory_used", record.used_bytes},
                                    {"memory_total", record.total_bytes}}
                 .dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
}

void MetricsLog::write_line(const std::string& line) {
  file_ << line << '\n' << std::flush;
  check();
  if (listener_) listener_(line);
}

void MetricsLog::check() {
  if (!file_) refuse_metrics(path_, "write");
}

void rewind_metrics(const std::filesystem::path& path, int64_t step, int64_t validated_step) {
  std::ifstream file(path);
  if (!file && errno == ENOENT) return;
  if (!file) refuse_metrics(path, "read");
  std::string kept;
  bool changed = false;
  for (std::string line; std::getline(file, line);) {
    // A host that dies may leave zeros where its last lines were to be.
    const std::string record = line.substr(line.rfind('\0') + 1);
    const bool survives = survives_rewind(record, step, validated_step);
    if (survives) kept += record + '\n';
    changed = changed || !survives || record.size() != line.size() || file.eof();
  }
  if (file.bad()) refuse_metrics(path, "read");
  file.close();
  if (changed) files::write_file(path, {kept});
}

void sync_metrics(const std::filesystem::path& path) {
  try {
    files::RawFile(path, O_WRONLY).sync();
  } catch (const std::system_error& fault) {
    if (fault.code().value() != ENOENT) refuse_metrics(path, "write", fault.code().value());
  }
}

bool logs_better_validation(const std::filesystem::path& path, int64_t step, const std::string& metric, double score) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
    if (!record.is_object() || record["event"] != "validation" || record["step"] <= step || !record[metric].is_number())
      continue;
    if (higher_is_better(metric) ? record[metric] > score : record[metric] < score) return true;
  }
  return false;
}

std::optional<StepNumbers> last_logged_step(const std::filesystem::path& path) {
  std::optional<StepNumbers> last;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    nlohmann::json record = nlohmann::json::parse(line, nullptr, false);
    if (!record.is_object() || record["event"] != "step") continue;
    if (record["step"].is_number() && record["epoch"].is_number())
      last = {record["step"].get<int64_t>(), record["epoch"].get<int64_t>()};
  }
  return last;
}

void write_confusion(const std::filesystem::path& path, int64_t step, const std::vector<std::vector<int64_t>>& counts) {
  files::write_file(path, {nlohmann::ordered_json{{"step", step}, {"counts", counts}}.dump(), "\n"});
}

}  // namespace hpctrain::output
