#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <initializer_list>
#include <string>

#include "core/error.hpp"

namespace hpctrain::support {

/// The Error that `action` throws, or one of ExitCode::success.
inline Error fault_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& fault) {
    return fault;
  }
  return {ExitCode::success, "nothing was thrown"};
}

/// Each of `words` must be in the problem or the advice.
inline void expect_fault(const Error& fault, ExitCode code, std::initializer_list<std::string> words) {
  const std::string message = std::string(fault.what()) + "\n" + fault.advice();
  EXPECT_EQ(static_cast<int>(fault.code()), static_cast<int>(code)) << message;
  for (const std::string& word : words) EXPECT_THAT(message, ::testing::HasSubstr(word));
}

}  // namespace hpctrain::support
