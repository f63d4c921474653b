#pragma once

#include <string_view>

#include "core/error.hpp"

/// Messages for people. Progress goes to standard output, and warnings and errors to standard error.
namespace hpctrain::log {

/// Makes this process drop `info` and `warning`. Every rank but rank 0 calls it, so that each is printed once.
void keep_to_errors();

/// While a RunLabel lives, this process logs for one of several runs in the job: its lines start with `label`, they are
/// printed even after `keep_to_errors`, and repeated warnings are dropped. Only one may exist at a time.
class RunLabel {
 public:
  explicit RunLabel(std::string_view label);
  RunLabel(const RunLabel&) = delete;
  RunLabel& operator=(const RunLabel&) = delete;
  ~RunLabel();
};

/// While it lives, this thread's warnings are dropped.
class WarningsOff {
 public:
  WarningsOff();
  WarningsOff(const WarningsOff&) = delete;
  WarningsOff& operator=(const WarningsOff&) = delete;
  ~WarningsOff();
};

void info(std::string_view message);
void warning(std::string_view problem, std::string_view advice = {});
void error(const Error& fault);

}  // namespace hpctrain::log
