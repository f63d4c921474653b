#pragma once

#include <string_view>

#include "core/error.hpp"

/// Messages for people. Progress goes to standard output, and warnings and errors to standard error.
namespace hpctrain::log {

/// Makes this process drop `info` and `warning`. Every rank but the first calls it, so that each is said once.
void keep_to_errors();

/// While it lives, this process speaks for one of several runs in the job: its lines start with `label`, it speaks even
/// if it keeps to errors otherwise, and it gives no warning that it has given before. There is one at a time.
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
