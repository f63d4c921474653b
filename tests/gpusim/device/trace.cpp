#include "tests/gpusim/device/trace.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/tenants.hpp"

namespace gpusim {

void trace(const char* topic, const std::string& what) {
  if (machine().trace.empty()) return;
  const int file = open_shared((machine().trace + '/' + topic + ".txt").c_str(), O_APPEND);
  dprintf(file, "%s %d %s\n", machine().host.c_str(), getpid(), what.c_str());
  close(file);
}

void trace_call(const char* call, const std::string& detail) {
  if (machine().trace_calls) trace("calls", detail.empty() ? call : call + (' ' + detail));
}

}  // namespace gpusim
