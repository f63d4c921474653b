#pragma once

namespace gpusim {

constexpr int violation_status = 86;

/// Prints one line, `gpusim: HOST pid N: ...`, and ends the process with `violation_status`.
[[noreturn, gnu::format(printf, 1, 2)]] void violation(const char* format, ...);

}  // namespace gpusim
