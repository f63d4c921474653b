#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdlib>
#include <functional>
#include <string>

#include "tests/gpusim/checks/support.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace checks {

/// Each scenario has a process of its own, so the test's process never starts CUDA.
using Scenario = std::function<void()>;

/// Adds to the options of `run`, as `key=value;...`. It counts only before the scenario's first CUDA call.
inline void simulate(const std::string& options) {
  const char* given = std::getenv("GPUSIM");
  setenv("GPUSIM", (std::string(given != nullptr ? given : "") + ';' + options).c_str(), 1);
}

/// For use inside scenarios, whose own expectations GoogleTest does not print.
inline void require(bool condition, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  ok(condition ? 0 : -1, file, line);
}

inline void expect_status(const Scenario& scenario, int status, const char* message) {
  EXPECT_EXIT((scenario(), _exit(0)), testing::ExitedWithCode(status), message);
}

inline void expect_clean(const Scenario& scenario) { expect_status(scenario, 0, "^$"); }

inline void expect_violation(const Scenario& scenario, const std::string& what) {
  expect_status(scenario, gpusim::violation_status, ("^gpusim: [^ ]+ pid [0-9]+: [^\n]*" + what + "[^\n]*\n$").c_str());
}

}  // namespace checks
