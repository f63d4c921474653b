#include "core/resource_limits.hpp"

#include <fmt/core.h>
#include <pthread.h>
#include <sys/mman.h>

#include "core/text.hpp"

namespace hpctrain {

std::optional<uint64_t> soft_limit(decltype(RLIMIT_AS) resource) {
  rlimit limit{};
  if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

size_t thread_stack_bytes() {
  pthread_attr_t defaults;
  size_t bytes = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &bytes);
  pthread_attr_destroy(&defaults);
  return bytes;
}

bool has_address_space_for(size_t bytes) {
  void* const probe = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return probe != MAP_FAILED && munmap(probe, bytes) == 0;
}

Error address_space_fault(std::string_view what) {
  return {ExitCode::unavailable,
          fmt::format("the address space is limited to {} (ulimit -v, h_vmem), too little for {}",
                      format_bytes(soft_limit(RLIMIT_AS).value_or(0)), what),
          fmt::format("Run `ulimit -v unlimited` in the job. Under Grid Engine, ask for memory with mem_free and not "
                      "h_vmem. Each thread takes {} of it (ulimit -s), so fewer runtime.threads need less.",
                      format_bytes(thread_stack_bytes()))};
}

}  // namespace hpctrain
