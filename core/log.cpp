#include "core/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>

#include <mutex>
#include <optional>
#include <set>

#include "core/console.hpp"

namespace hpctrain::log {
namespace {

thread_local int warnings_off = 0;

struct {
  std::mutex mutex;
  bool keeps_to_errors = false;
  std::string prefix;  ///< empty without a RunLabel
  std::set<std::string> warned;
} speaker;

std::optional<std::string> prefix_if_speaking() {
  const std::lock_guard lock(speaker.mutex);
  if (speaker.keeps_to_errors && speaker.prefix.empty()) return std::nullopt;
  return speaker.prefix;
}

bool is_new(std::string_view problem) {
  const std::lock_guard lock(speaker.mutex);
  return speaker.warned.emplace(problem).second;
}

class ConsoleSink final : public spdlog::sinks::base_sink<std::mutex> {
  void sink_it_(const spdlog::details::log_msg& message) override {
    spdlog::memory_buf_t line;
    formatter_->format(message, line);
    (message.level == spdlog::level::info ? console::write_progress : console::write_fault)({line.data(), line.size()});
  }
  void flush_() override {}
};

spdlog::logger make_logger(const char* pattern) {
  spdlog::logger logger("hpctrain", std::make_shared<ConsoleSink>());
  logger.set_pattern(pattern);
  return logger;
}

spdlog::logger& progress_logger() {
  static spdlog::logger logger = make_logger("%T %v");
  return logger;
}

spdlog::logger& fault_logger() {
  static spdlog::logger logger = make_logger("%l: %v");
  return logger;
}

std::string with_advice(std::string_view problem, std::string_view advice) {
  return advice.empty() ? std::string(problem) : std::string(problem).append("\n  ").append(advice);
}

}  // namespace

void keep_to_errors() {
  const std::lock_guard lock(speaker.mutex);
  speaker.keeps_to_errors = true;
}

RunLabel::RunLabel(std::string_view label) {
  const std::lock_guard lock(speaker.mutex);
  speaker.prefix = std::string(label) + ": ";
}

RunLabel::~RunLabel() {
  const std::lock_guard lock(speaker.mutex);
  speaker.prefix.clear();
}

WarningsOff::WarningsOff() { ++warnings_off; }
WarningsOff::~WarningsOff() { --warnings_off; }

void info(std::string_view message) {
  if (const auto prefix = prefix_if_speaking()) progress_logger().info(*prefix + std::string(message));
}

void warning(std::string_view problem, std::string_view advice) {
  const auto prefix = prefix_if_speaking();
  if (warnings_off > 0 || !prefix || (!prefix->empty() && !is_new(problem))) return;
  fault_logger().warn(*prefix + with_advice(problem, advice));
}

void error(const Error& fault) { fault_logger().error(with_advice(fault.what(), fault.advice())); }

}  // namespace hpctrain::log
