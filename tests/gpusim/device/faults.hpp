#pragma once

#include <string>
#include <string_view>

namespace gpusim {

/// What an injected fault does. The last three are for NCCL's calls that finish in the background.
enum class Fault { none, fail, full, hang, die, crash, stall, late, wrong };

struct Injection {
  std::string call;
  long number;  ///< Of this process's calls by that name, from 1.
  Fault fault;
};

/// Counts and traces a call, and gives the fault that is due in it. For `hang` and `die` it does not return, so it
/// comes before the device's lock is taken.
Fault fault_in(std::string_view call);

}  // namespace gpusim
