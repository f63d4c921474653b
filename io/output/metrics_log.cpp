#include "io/output/metrics_log.hpp"

#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>

#include "core/error.hpp"

namespace hpctrain {

MetricsLog::MetricsLog(std::filesystem::path path) : path_(std::move(path)), file_(path_, std::ios::app) { check(); }

void MetricsLog::write(const StepRecord& record) {
  write_line(nlohmann::ordered_json{{"event", "step"},
                                    {"step", record.step},
                                    {"epoch", record.epoch},
                                    {"loss", record.loss},
                                    {"lr", record.lr},
                                    {"seconds", record.seconds}}
                 .dump());
}

void MetricsLog::write(const ValidationRecord& record) {
  write_line(nlohmann::ordered_json{{"event", "validation"},
                                    {"step", record.step},
                                    {"epoch", record.epoch},
                                    {"samples", record.samples},
                                    {"loss", record.loss},
                                    {std::string(record.score_name), record.score}}
                 .dump());
}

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
}

void MetricsLog::check() {
  if (file_) return;
  throw Error(ExitCode::cannot_write, "cannot write " + path_.string() + ": " + std::strerror(errno),
              "Make room there, or set output.dir to another folder.");
}

}  // namespace hpctrain
