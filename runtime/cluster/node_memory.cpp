#include "runtime/cluster/node_memory.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "core/handle.hpp"
#include "core/resource_limits.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain::cluster {
namespace {

using MemoryFile = Handle<int, close>;

/// How other processes find an open file.
struct MemoryAddress {
  int64_t process = 0;
  int64_t descriptor = -1;
  uint64_t device = 0;
  uint64_t inode = 0;
};

/// Without a file it maps private memory. It leaves most of the address space, which Grid Engine limits, to the model.
Memory map_node_memory(size_t bytes, const MemoryFile& file) {
  if (bytes > soft_limit(RLIMIT_AS).value_or(UINT64_MAX) / 8) return {};
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, file ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS,
                       file ? file.get() : -1, 0);
  if (address == MAP_FAILED) return {};
  return {static_cast<std::byte*>(address), [bytes](std::byte* pages) { munmap(pages, bytes); }};
}

MemoryFile create_memory_file(size_t bytes, MemoryAddress& address) {
  // Exceeding the limit on file size may raise SIGXFSZ.
  const int descriptor =
      bytes <= soft_limit(RLIMIT_FSIZE).value_or(bytes) ? memfd_create("hpctrain-data", MFD_CLOEXEC) : -1;
  if (descriptor < 0) return {};
  MemoryFile file(descriptor);
  struct stat status {};
  if (ftruncate(descriptor, static_cast<off_t>(bytes)) != 0 || fstat(descriptor, &status) != 0) return {};
  address = {getpid(), descriptor, status.st_dev, status.st_ino};
  return file;
}

MemoryFile open_memory_file(const MemoryAddress& address) {
  const std::string path = fmt::format("/proc/{}/fd/{}", address.process, address.descriptor);
  // In another PID namespace, that path may lead to something else.
  struct stat status {};
  if (stat(path.c_str(), &status) != 0 || status.st_dev != address.device || status.st_ino != address.inode) return {};
  const int descriptor = open(path.c_str(), O_RDWR | O_CLOEXEC);
  return descriptor < 0 ? MemoryFile() : MemoryFile(descriptor);
}

}  // namespace

NodePlace place_among(const std::vector<int>& neighbours, int rank) {
  return {static_cast<int>(std::ranges::find(neighbours, rank) - neighbours.begin()),
          static_cast<int>(neighbours.size())};
}

NodeMemory share_node_memory(size_t bytes, const std::vector<int>& neighbours, RankGroup& ranks) {
  const NodePlace place = place_among(neighbours, ranks.rank());
  MemoryAddress address;
  MemoryFile file = place.rank == 0 && place.ranks > 1 ? create_memory_file(bytes, address) : MemoryFile();
  address = gather_values(ranks, address)[neighbours.front()];
  if (place.rank > 0) file = open_memory_file(address);
  Memory shared = file ? map_node_memory(bytes, file) : Memory();
  const std::vector<int> mapped = gather_values(ranks, shared ? 1 : 0);
  if (std::ranges::all_of(neighbours, [&](int rank) { return mapped[rank] != 0; })) return {std::move(shared), place};
  shared.reset();
  return {map_node_memory(bytes, MemoryFile())};
}

}  // namespace hpctrain::cluster
