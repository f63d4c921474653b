#pragma once

#include <memory>

#include "models/backends/device.hpp"

namespace hpctrain::models::cpu {

/// The CPU back end, computing on `threads` OpenMP threads. Its work is done when the call that queues it returns.
/// `ranks_on_host` share the host's memory.
std::unique_ptr<Device> make_device(int threads, int ranks_on_host);

}  // namespace hpctrain::models::cpu
