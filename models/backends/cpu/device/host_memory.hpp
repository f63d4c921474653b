#pragma once

#include <cstddef>
#include <filesystem>

#include "core/services.hpp"

namespace hpctrain::models::cpu {

/// Returns the memory that the host, and every cgroup around this process, can still give. Page cache counts as free,
/// since the kernel drops it on demand. `root` holds proc/ and sys/.
size_t available_host_memory(const std::filesystem::path& root);
/// What `ulimit -v` still leaves this process.
size_t free_address_space();

/// The memory is not initialised, so it takes no pages until it is used, and then huge ones if it is large. Those go
/// back to the kernel when it is freed. Throws ExitCode::unavailable.
Memory allocate_pages(size_t bytes);

}  // namespace hpctrain::models::cpu
