#include "core/error.hpp"

#include <new>

namespace hpctrain {

Error current_fault() {
  try {
    throw;
  } catch (const Error& fault) {
    return fault;
  } catch (const std::bad_alloc&) {
    return {ExitCode::unavailable, "the host has run out of memory",
            "Ask the scheduler for more memory, check `ulimit -v`, or lower train.micro_batch."};
  } catch (const std::exception& fault) {
    return {ExitCode::failure, std::string("internal fault: ") + fault.what(),
            "Please report it, with the configuration."};
  }
}

}  // namespace hpctrain
