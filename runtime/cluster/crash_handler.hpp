#pragma once

#include "core/error.hpp"

namespace hpctrain::cluster {

/// Ends the process for a host error that MPI cannot carry to the other ranks, which probably have it too. Rank 0
/// prints it. Another rank does so only if the launcher has not ended the job some seconds later.
[[noreturn]] void fail_without_mpi(const Error& fault);

/// While it lives, a library that gives up for want of threads or address space, by `exit`, `abort` or a crash, ends
/// the process with an error and ExitCode::unavailable. There is one at a time, and it is made before any thread
/// starts.
class CrashHandler {
 public:
  CrashHandler();
  CrashHandler(const CrashHandler&) = delete;
  CrashHandler& operator=(const CrashHandler&) = delete;
  ~CrashHandler();
};

}  // namespace hpctrain::cluster
