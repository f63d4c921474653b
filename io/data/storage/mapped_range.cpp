#include "io/data/storage/mapped_range.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstring>

namespace hpctrain::data {
namespace {

/// Where this thread continues if the copy that it is making faults.
thread_local sigjmp_buf* volatile copy_recovery = nullptr;

const struct sigaction& catch_bus_errors();

void on_bus_error(int signal, siginfo_t* info, void* /*context*/) {
  const bool sent = info->si_code <= 0;
  if (copy_recovery != nullptr && !sent) siglongjmp(*copy_recovery, 1);
  // The faulting instruction runs again, and then reaches the earlier handler.
  sigaction(signal, &catch_bus_errors(), nullptr);
  if (sent) raise(signal);
}

/// Installs the handler once, and gives the one that it replaced.
const struct sigaction& catch_bus_errors() {
  static const struct sigaction earlier = [] {
    struct sigaction action {};
    action.sa_sigaction = on_bus_error;
    // With the signal left unblocked, a jump has no mask to restore, and so a copy makes no system call.
    action.sa_flags = SA_SIGINFO | SA_NODEFER;
    struct sigaction replaced {};
    sigaction(SIGBUS, &action, &replaced);
    return replaced;
  }();
  return earlier;
}

/// Returns the result of `access`, or false on SIGBUS. The jump skips destructors, so `access` must own nothing.
template <typename Access>
bool guarded(Access access) {
  sigjmp_buf recovery;
  if (sigsetjmp(recovery, 0) != 0) {
    copy_recovery = nullptr;
    return false;
  }
  copy_recovery = &recovery;
  std::atomic_signal_fence(std::memory_order_seq_cst);
  const bool result = access();
  std::atomic_signal_fence(std::memory_order_seq_cst);
  copy_recovery = nullptr;
  return result;
}

}  // namespace

std::optional<MappedRange> MappedRange::map(int descriptor, uint64_t offset, size_t size) {
  catch_bus_errors();
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  const size_t lead = offset % page;
  const size_t length = lead + size;
  void* address = mmap(nullptr, length, PROT_READ, MAP_SHARED, descriptor, static_cast<off_t>(offset - lead));
  if (address == MAP_FAILED) return std::nullopt;

  MappedRange range;
  range.pages_ = Memory(static_cast<std::byte*>(address), [length](std::byte* pages) { munmap(pages, length); });
  range.start_ = range.pages_.get() + lead;
  const std::byte* last_page = range.pages_.get() + (length - 1) / page * page;
  range.sentinel_ = range.start_ + size - 1;
  const bool found = guarded([&] {
    while (range.sentinel_ > last_page && *range.sentinel_ == std::byte{0}) --range.sentinel_;
    range.sentinel_value_ = *range.sentinel_;
    return true;
  });
  return found ? std::optional(std::move(range)) : std::nullopt;
}

bool MappedRange::copy(size_t position, std::span<std::byte> bytes) const {
  return guarded([&] {
    std::memcpy(bytes.data(), start_ + position, bytes.size());
    std::atomic_thread_fence(std::memory_order_acquire);
    return *sentinel_ == sentinel_value_;
  });
}

}  // namespace hpctrain::data
