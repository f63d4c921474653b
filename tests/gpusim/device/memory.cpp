#include "tests/gpusim/device/memory.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>
#include <string>

#include "tests/gpusim/device/violation.hpp"

namespace gpusim {
namespace {

constexpr std::size_t device_alignment = 256;
constexpr std::size_t guard_bytes = 1 << 20;
constexpr std::size_t poison_chunk = 4 << 20;

std::size_t round_up(std::size_t value, std::size_t step) { return (value + step - 1) / step * step; }

/// The layout is a guard page, the data's pages and a guard page. The data ends as near the end as its alignment
/// allows.
struct Allocation {
  Context* context;
  char* pages;
  std::size_t page_bytes;
  char* data;
  std::size_t bytes;

  char* begin() const { return pages - guard_bytes; }
  char* end() const { return pages + page_bytes + guard_bytes; }
};

auto& allocations = *new std::map<const char*, Allocation>;  // By `end()`.
auto& pinned_ranges = *new std::map<const char*, std::size_t, std::greater<>>;
bool memory_open = false;
thread_local const char* running_work = nullptr;
struct sigaction earlier_handler;

const Allocation* allocation_around(const void* pointer) {
  const auto found = allocations.upper_bound(static_cast<const char*>(pointer));
  return found != allocations.end() && pointer >= found->second.begin() ? &found->second : nullptr;
}

[[noreturn]] void report_overrun(const char* what, const Allocation& allocation, const void* address) {
  violation("overrun: %s reaches byte %td of a device allocation of %zu bytes", what,
            static_cast<const char*>(address) - allocation.data, allocation.bytes);
}

void on_fault(int signal, siginfo_t* info, void* /*context*/) {
  const Allocation* allocation = allocation_around(info->si_addr);
  if (running_work != nullptr) {
    if (allocation != nullptr) report_overrun(running_work, *allocation, info->si_addr);
    violation("illegal address: %s uses %p, which is in no allocation", running_work, info->si_addr);
  }
  if (allocation != nullptr) {
    violation("host access to device memory, at byte %td of an allocation of %zu bytes",
              static_cast<char*>(info->si_addr) - allocation->data, allocation->bytes);
  }
  // The signal is not ours. A fault recurs under the earlier handler, and a signal that was sent must be sent again.
  sigaction(signal, &earlier_handler, nullptr);
  if (info->si_code <= 0) raise(signal);
}

/// Done at every allocation, as the program or its libraries may have installed a handler since the last.
void catch_faults() {
  struct sigaction action {};
  struct sigaction replaced {};
  action.sa_sigaction = on_fault;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &action, &replaced);
  if (replaced.sa_sigaction != on_fault) earlier_handler = replaced;
}

int make_poison_file() {
  const int file = memfd_create("gpusim-poison", MFD_CLOEXEC);
  const std::string bytes(poison_chunk, static_cast<char>(poison_byte));
  if (write(file, bytes.data(), bytes.size()) != std::ssize(bytes)) violation("cannot make a file in memory");
  return file;
}

/// Copy-on-write views of one poisoned file, so that gigabytes cost nothing until they are written.
bool map_poison(char* pages, std::size_t bytes) {
  static const int file = make_poison_file();
  for (std::size_t done = 0; done < bytes; done += poison_chunk) {
    const int flags = MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE;
    if (mmap(pages + done, std::min(poison_chunk, bytes - done), PROT_NONE, flags, file, 0) == MAP_FAILED) return false;
  }
  return true;
}

void set_memory_open(bool open) {
  if (memory_open == open) return;
  memory_open = open;
  for (const auto& [end, allocation] : allocations) {
    if (mprotect(allocation.pages, allocation.page_bytes, open ? PROT_READ | PROT_WRITE : PROT_NONE) != 0) {
      violation("the host cannot back a device allocation of %zu bytes", allocation.bytes);
    }
  }
}

/// Guard pages cannot cover the bytes between the data and a page's edge, so those must keep their poison.
void check_margin(const Allocation& allocation, const char* begin, const char* end) {
  const char* changed = std::find_if(begin, end, [](char byte) { return byte != static_cast<char>(poison_byte); });
  if (changed != end) report_overrun(running_work, allocation, changed);
}

}  // namespace

void* allocate_device(Context& context, std::size_t bytes) {
  if (bytes > free_memory(context.gpu)) return nullptr;
  const std::size_t page_bytes = round_up(bytes, getpagesize());
  const std::size_t span = page_bytes + 2 * guard_bytes;
  void* mapping = mmap(nullptr, span, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  char* pages = static_cast<char*>(mapping) + guard_bytes;
  if (!map_poison(pages, page_bytes)) {
    munmap(mapping, span);
    return nullptr;
  }
  catch_faults();
  context.tenancy.add_bytes(bytes);
  const Allocation made{&context, pages, page_bytes, pages + page_bytes - round_up(bytes, device_alignment), bytes};
  allocations.emplace(made.end(), made);
  return made.data;
}

bool free_device(void* pointer) {
  const Allocation* allocation = allocation_around(pointer);
  if (allocation == nullptr || allocation->data != pointer) return false;
  allocation->context->tenancy.add_bytes(-static_cast<std::int64_t>(allocation->bytes));
  munmap(allocation->begin(), allocation->end() - allocation->begin());
  allocations.erase(allocation->end());
  return true;
}

std::vector<std::span<float>> device_memory_as_floats() {
  std::vector<std::span<float>> blocks;
  blocks.reserve(allocations.size());
  for (const auto& [end, allocation] : allocations)
    blocks.emplace_back(reinterpret_cast<float*>(allocation.data), allocation.bytes / sizeof(float));
  return blocks;
}

void pin(void* pointer, std::size_t bytes) { pinned_ranges[static_cast<char*>(pointer)] = bytes; }

std::size_t unpin(void* pointer) {
  const auto range = pinned_ranges.extract(static_cast<char*>(pointer));
  return range.empty() ? 0 : range.mapped();
}

Place place_of(const void* pointer, std::size_t bytes, const char* what) {
  const char* begin = static_cast<const char*>(pointer);
  if (const Allocation* allocation = allocation_around(pointer)) {
    if (begin < allocation->data) report_overrun(what, *allocation, begin);
    if (begin + bytes > allocation->data + allocation->bytes) report_overrun(what, *allocation, begin + bytes - 1);
    return Place::device;
  }
  const auto pinned = pinned_ranges.lower_bound(begin);
  if (pinned == pinned_ranges.end() || begin >= pinned->first + pinned->second) return Place::pageable;
  if (begin + bytes > pinned->first + pinned->second) {
    violation("overrun: %s reaches byte %td of a pinned allocation of %zu bytes", what,
              begin + bytes - 1 - pinned->first, pinned->second);
  }
  return Place::pinned;
}

void require_reachable(const Context& context, const void* pointer, std::size_t bytes, const char* what) {
  const Place place = place_of(pointer, bytes, what);
  if (place == Place::pageable) violation("%s is given %p, which is neither device nor pinned memory", what, pointer);
  if (place == Place::device && allocation_around(pointer)->context != &context) {
    violation("%s on GPU %d is given memory of GPU %d", what, context.gpu, allocation_around(pointer)->context->gpu);
  }
}

void begin_work(const char* name) {
  set_memory_open(true);
  running_work = name;
}

void end_work() {
  for (const auto& [end, allocation] : allocations) {
    check_margin(allocation, std::max(allocation.pages, allocation.data - device_alignment), allocation.data);
    check_margin(allocation, allocation.data + allocation.bytes, allocation.pages + allocation.page_bytes);
  }
  running_work = nullptr;
}

void close_memory() { set_memory_open(false); }

}  // namespace gpusim
