#include "tests/gpusim/device/faults.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <vector>

#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/trace.hpp"

namespace gpusim {

Fault fault_in(std::string_view call) {
  if (machine().trace_calls) trace_call(std::string(call).c_str());
  const std::vector<Injection>& injections = machine().injections;
  static auto& counts = *new std::vector<std::atomic<long>>(injections.size());
  Fault due = Fault::none;
  for (std::size_t i = 0; i < injections.size(); ++i) {
    if (injections[i].call == call && ++counts[i] == injections[i].number) due = injections[i].fault;
  }
  if (due != Fault::none) trace("faults", std::string(call));
  if (due == Fault::die) raise(SIGKILL);
  if (due != Fault::hang) return due;
  for (;;) pause();
}

}  // namespace gpusim
