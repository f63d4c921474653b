#include "tests/gpusim/device/violation.hpp"

#include <unistd.h>

#include <cstdarg>
#include <cstdio>

namespace gpusim {

void violation(const char* format, ...) {
  // The buffers are fixed, because the signal handler calls this too.
  char host[256] = {};
  gethostname(host, sizeof host - 1);
  char what[2048];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(what, sizeof what, format, arguments);
  va_end(arguments);
  char line[sizeof host + sizeof what + 64];
  const int length = std::snprintf(line, sizeof line, "gpusim: %s pid %d: %s\n", host, getpid(), what);
  [[maybe_unused]] const auto written = write(STDERR_FILENO, line, length);
  _exit(violation_status);
}

}  // namespace gpusim
