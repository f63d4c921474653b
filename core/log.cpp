#include "core/log.hpp"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

namespace hpctrain::log {
namespace {

thread_local int warnings_off = 0;

template <typename Sink>
spdlog::logger make_logger(const char* pattern) {
  spdlog::logger logger("hpctrain", std::make_shared<Sink>());
  logger.set_pattern(pattern);
  return logger;
}

spdlog::logger& progress_logger() {
  static spdlog::logger logger = make_logger<spdlog::sinks::stdout_sink_mt>("%T %v");
  return logger;
}

spdlog::logger& fault_logger() {
  static spdlog::logger logger = make_logger<spdlog::sinks::stderr_sink_mt>("%l: %v");
  return logger;
}

std::string with_advice(std::string_view problem, std::string_view advice) {
  return advice.empty() ? std::string(problem) : std::string(problem).append("\n  ").append(advice);
}

}  // namespace

void keep_to_errors() {
  progress_logger().set_level(spdlog::level::err);
  fault_logger().set_level(spdlog::level::err);
}

WarningsOff::WarningsOff() { ++warnings_off; }
WarningsOff::~WarningsOff() { --warnings_off; }

void info(std::string_view message) { progress_logger().info(message); }
void warning(std::string_view problem, std::string_view advice) {
  if (warnings_off == 0) fault_logger().warn(with_advice(problem, advice));
}
void error(const Error& fault) { fault_logger().error(with_advice(fault.what(), fault.advice())); }

}  // namespace hpctrain::log
