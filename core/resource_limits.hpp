#pragma once

#include <sys/resource.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "core/error.hpp"

namespace hpctrain {

/// Returns nothing if the resource is unlimited.
std::optional<uint64_t> soft_limit(decltype(RLIMIT_AS) resource);

/// The address space that each new thread takes, which follows `ulimit -s`.
size_t thread_stack_bytes();

/// Whether `ulimit -v` leaves room for that much more. A signal handler may call it.
bool has_address_space_for(size_t bytes);

/// Builds the ExitCode::unavailable error for a tight `ulimit -v`. `what` completes "too little for ...".
Error address_space_fault(std::string_view what);

}  // namespace hpctrain
