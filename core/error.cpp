#include "core/error.hpp"

#include <algorithm>
#include <array>
#include <new>
#include <system_error>

#include "core/resource_limits.hpp"

namespace hpctrain {
namespace {

/// HDF5 and the C library report a failed allocation only as text, which callers would blame on the file being read.
bool tells_of_failed_allocation(std::string_view problem) {
  return std::ranges::any_of(std::array{"memory allocation failed", "Cannot allocate memory", "cannot allocate "},
                             [&](const char* words) { return problem.find(words) != std::string_view::npos; });
}

Error internal_fault(const std::exception& fault) {
  return {ExitCode::failure, std::string("internal fault: ") + fault.what(),
          "Please report it, with the configuration."};
}

}  // namespace

Error current_fault() {
  try {
    throw;
  } catch (const Error& fault) {
    if (std::string_view(fault.what()).find("ulimit -v") != std::string_view::npos) return fault;
    if (!soft_limit(RLIMIT_AS) || !tells_of_failed_allocation(fault.what())) return fault;
    return address_space_fault(std::string("this job: ") + fault.what());
  } catch (const std::bad_alloc&) {
    if (soft_limit(RLIMIT_AS)) return address_space_fault("this job");
    return {ExitCode::unavailable, "the host has run out of memory",
            "Ask the scheduler for more memory, or lower train.micro_batch."};
  } catch (const std::system_error& fault) {
    // This is how std::thread says that it could not start.
    if (fault.code() != std::errc::resource_unavailable_try_again) return internal_fault(fault);
    if (soft_limit(RLIMIT_AS)) return address_space_fault("another thread");
    return {ExitCode::unavailable, "the host allows no more threads",
            "Raise `ulimit -u` or the container's limit on processes, or lower runtime.threads."};
  } catch (const std::exception& fault) {
    return internal_fault(fault);
  }
}

}  // namespace hpctrain
