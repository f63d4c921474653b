#include "models/backends/cpu/device/host_memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>
#include <string>

#include "core/error.hpp"
#include "core/resource_limits.hpp"
#include "core/text.hpp"

namespace hpctrain::models::cpu {
namespace {

namespace fs = std::filesystem;

constexpr size_t no_limit = std::numeric_limits<size_t>::max();

struct CgroupFiles {
  const char *mount, *limit, *usage, *active_cache, *inactive_cache;
};
constexpr CgroupFiles cgroup_v1{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes",
                                "total_active_file", "total_inactive_file"};
constexpr CgroupFiles cgroup_v2{"sys/fs/cgroup", "memory.max", "memory.current", "active_file", "inactive_file"};

/// Returns the number after the word `key`, or without a key the file's first word if that is a number.
std::optional<size_t> read_number(const fs::path& file, const std::string& key = {}) {
  std::ifstream stream(file);
  std::string word;
  while (word != key && stream >> word) {
  }
  size_t number = 0;
  if (stream >> number) return number;
  return std::nullopt;
}

size_t room_in_cgroup(const fs::path& folder, const CgroupFiles& files) {
  const std::optional<size_t> limit = read_number(folder / files.limit);
  if (!limit) return no_limit;
  const size_t usage = read_number(folder / files.usage).value_or(0);
  const size_t cache = read_number(folder / "memory.stat", files.active_cache).value_or(0) +
                       read_number(folder / "memory.stat", files.inactive_cache).value_or(0);
  return *limit - std::min(*limit, usage - std::min(usage, cache));
}

/// Schedulers set the limit on the job, some levels above the process. A container shows its own at the mount point.
size_t room_along_path(const fs::path& root, const fs::path& cgroup, const CgroupFiles& files) {
  fs::path folder = root / files.mount;
  size_t room = room_in_cgroup(folder, files);
  for (const fs::path& level : cgroup.relative_path()) {
    folder /= level;
    room = std::min(room, room_in_cgroup(folder, files));
  }
  return room;
}

size_t room_in_cgroups(const fs::path& root) {
  size_t room = no_limit;
  std::ifstream lines(root / "proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(lines, id, ':') && std::getline(lines, controllers, ':') && std::getline(lines, path);) {
    if (controllers.empty()) room = std::min(room, room_along_path(root, path, cgroup_v2));
    if (controllers == "memory") room = std::min(room, room_along_path(root, path, cgroup_v1));
  }
  return room;
}

}  // namespace

size_t available_host_memory(const std::filesystem::path& root) {
  const std::optional<size_t> kibibytes = read_number(root / "proc/meminfo", "MemAvailable:");
  const size_t host = kibibytes ? *kibibytes * 1024 : sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  return std::min(host, room_in_cgroups(root));
}

size_t free_address_space() {
  const size_t limit = soft_limit(RLIMIT_AS).value_or(no_limit);
  return limit - std::min(limit, read_number("/proc/self/status", "VmSize:").value_or(0) * 1024);
}

Memory allocate_pages(size_t bytes) {
  constexpr size_t huge_page = size_t{2} << 20;
  const bool large = bytes >= huge_page;
  void* block = nullptr;
  if (posix_memalign(&block, large ? huge_page : memory_alignment, std::max<size_t>(bytes, 1)) != 0) {
    throw Error(ExitCode::unavailable, "cannot allocate " + format_bytes(bytes) + " of host memory",
                "Ask the scheduler for more memory, or lower train.micro_batch.");
  }
  // This is only advice. Where the kernel declines it, small pages serve.
  if (large) madvise(block, bytes, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(block), [whole_pages = bytes / huge_page * huge_page](std::byte* owned) {
            // The pages are released here, since malloc may keep the block and seldom reuses an aligned one.
            if (whole_pages > 0) madvise(owned, whole_pages, MADV_DONTNEED);
            std::free(owned);
          }};
}

}  // namespace hpctrain::models::cpu
