// Each GPU has a file of slots in the state folder. A slot is live while its owner holds the lock on it.
#include "tests/gpusim/device/tenants.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/trace.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace gpusim {
namespace {

constexpr int tenant_slots = 256;
constexpr int first_foreign_pid = 5'000'000;  // Above any real one.

int open_slots(int gpu) {
  return open_shared((machine().state + '/' + machine().host + ".gpu" + machine().gpus[gpu].label).c_str());
}

struct flock slot_lock(int slot) {
  return {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
}

}  // namespace

int open_shared(const char* path, int more_flags) {
  const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | more_flags, 0666);
  if (file < 0) violation("cannot open %s: %s", path, std::strerror(errno));
  return file;
}

std::vector<Tenant> tenants(int gpu) {
  std::vector<Tenant> live;
  const Gpu& card = machine().gpus[gpu];
  if (card.busy) live.push_back({first_foreign_pid + gpu, card.memory / 2});
  for (int i = 1; card.crowded && i <= 8; ++i) live.push_back({first_foreign_pid + 100 * i + gpu, card.memory / 64});
  const int file = open_slots(gpu);
  Tenant tenant{};
  for (int slot = 0; read(file, &tenant, sizeof tenant) == sizeof tenant; ++slot) {
    auto lock = slot_lock(slot);
    if (fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) live.push_back(tenant);
  }
  close(file);
  return live;
}

std::size_t free_memory(int gpu) {
  std::size_t left = machine().gpus[gpu].memory;
  for (const Tenant& tenant : tenants(gpu)) left -= std::min<std::size_t>(left, tenant.bytes);
  return left;
}

std::optional<Tenancy> Tenancy::take(int gpu) {
  const Gpu& card = machine().gpus[gpu];
  if (card.prohibited || (card.exclusive && (card.busy || card.crowded))) return std::nullopt;
  const int file = open_slots(gpu);
  for (int slot = 0; slot < (card.exclusive ? 1 : tenant_slots); ++slot) {
    auto lock = slot_lock(slot);
    if (fcntl(file, F_OFD_SETLK, &lock) == 0) return Tenancy(gpu, file, slot);
  }
  close(file);
  return std::nullopt;
}

void Tenancy::add_bytes(std::int64_t change) {
  bytes_ += change;
  trace("memory", machine().gpus[gpu_].label + ' ' + std::to_string(bytes_));
  const Tenant tenant{getpid(), bytes_};
  if (pwrite(file_, &tenant, sizeof tenant, slot_ * sizeof tenant) != sizeof tenant) {
    violation("cannot write in %s: %s", machine().state.c_str(), std::strerror(errno));
  }
}

}  // namespace gpusim
