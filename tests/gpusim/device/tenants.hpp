#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

namespace gpusim {

/// A process with a context on a GPU.
struct Tenant {
  std::int64_t pid;
  std::uint64_t bytes;
};

/// The live tenants of the host's GPU `gpu`, of every process that shares the state folder.
std::vector<Tenant> tenants(int gpu);
std::size_t free_memory(int gpu);

/// This process's entry among the tenants of a GPU. It lasts until the process ends, however it ends.
class Tenancy {
 public:
  /// Empty if the GPU is prohibited, or exclusive and taken.
  static std::optional<Tenancy> take(int gpu);
  void add_bytes(std::int64_t change);

 private:
  Tenancy(int gpu, int file, int slot) : gpu_(gpu), file_(file), slot_(slot) {}

  int gpu_;
  int file_;
  int slot_;
  std::uint64_t bytes_ = 0;
};

/// Opens a file for reading and writing, making it if need be.
int open_shared(const char* path, int more_flags = 0);

}  // namespace gpusim
