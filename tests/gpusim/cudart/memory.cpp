// Which of these calls wait, and for what, follows "API synchronization behavior" in the runtime's reference.
#include "tests/gpusim/device/memory.hpp"

#include <sys/mman.h>

#include <cstring>
#include <random>

#include "tests/gpusim/cudart/entry.hpp"
#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/stream.hpp"
#include "tests/gpusim/device/violation.hpp"

using gpusim::Context;
using gpusim::outside_capture;
using gpusim::Place;
using gpusim::Stream;

namespace {

/// A late copy shows a reader that did not wait for it; an early one shows a copy that did not wait for others.
bool copy_runs_early() {
  static std::minstd_rand coin;
  const auto timing = gpusim::machine().copies;
  return timing == gpusim::CopyTiming::mixed ? (coin() >> 8) % 2 != 0 : timing == gpusim::CopyTiming::early;
}

void check_direction(const char* call, cudaMemcpyKind kind, Place from, Place to) {
  if (kind == cudaMemcpyDefault) return;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  if (from_device == (from == Place::device) && to_device == (to == Place::device)) return;
  gpusim::violation("%s copies from %s to %s memory, but its kind says otherwise", call,
                    from == Place::device ? "device" : "host", to == Place::device ? "device" : "host");
}

cudaError_t copy_bytes(const char* call, void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                       cudaStream_t handle, bool synchronous) {
  return gpusim::with_stream(call, handle, [&](Stream& stream) {
    if (bytes == 0) return cudaSuccess;
    if (to == nullptr || from == nullptr) return cudaErrorInvalidValue;
    const Place source = gpusim::place_of(from, bytes, call);
    const Place target = gpusim::place_of(to, bytes, call);
    check_direction(call, kind, source, target);
    if (stream.capture && (source == Place::pageable || target == Place::pageable))
      gpusim::violation("%s is captured with pageable memory, which is not modelled", call);
    if (gpusim::overlap(to, bytes, from, bytes)) gpusim::violation("%s copies between ranges that overlap", call);
    gpusim::Work work{.name = call, .run = [=] { std::memcpy(to, from, bytes); }, .early = copy_runs_early()};
    const bool staged = source == Place::pageable && target == Place::device;
    if (staged) {
      const char* begin = static_cast<const char*>(from);
      work.run = [to, copy = std::vector(begin, begin + bytes)] { std::memcpy(to, copy.data(), copy.size()); };
    }
    gpusim::enqueue(stream, std::move(work));
    gpusim::Mark end = stream.end();
    const bool on_host = source != Place::device && target != Place::device;
    if (staged) --end.count;  // Even cudaMemcpy may return before staged bytes have arrived.
    if (stream.capture) return cudaSuccess;
    if (on_host || target == Place::pageable || (synchronous && source != target)) gpusim::wait_for(end);
    return cudaSuccess;
  });
}

cudaError_t allocate_pinned(const char* call, void** pointer, size_t bytes) {
  return outside_capture(call, [&](Context&) {
    *pointer = nullptr;
    if (bytes == 0) return cudaSuccess;
    void* pages = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED) return cudaErrorMemoryAllocation;
    *pointer = std::memset(pages, gpusim::poison_byte, bytes);
    gpusim::pin(pages, bytes);
    return cudaSuccess;
  });
}

}  // namespace

cudaError_t cudaMalloc(void** devPtr, size_t size) {
  return outside_capture(__func__, [&](Context& context) {
    *devPtr = size == 0 ? nullptr : gpusim::allocate_device(context, size);
    return size == 0 || *devPtr != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
  });
}

cudaError_t cudaFree(void* devPtr) {
  return outside_capture(__func__, [&](const Context& context) {
    if (devPtr == nullptr) return cudaSuccess;
    gpusim::wait_for_all(context);
    return gpusim::free_device(devPtr) ? cudaSuccess : cudaErrorInvalidValue;
  });
}

cudaError_t cudaMallocHost(void** ptr, size_t size) { return allocate_pinned(__func__, ptr, size); }

cudaError_t cudaHostAlloc(void** pHost, size_t size, unsigned /*flags*/) {
  return allocate_pinned(__func__, pHost, size);
}

cudaError_t cudaFreeHost(void* ptr) {
  return outside_capture(__func__, [&](const Context& context) {
    if (ptr == nullptr) return cudaSuccess;
    gpusim::wait_for_all(context);
    const std::size_t bytes = gpusim::unpin(ptr);
    if (bytes == 0) return cudaErrorInvalidValue;
    munmap(ptr, bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaMemcpy(void* dst, const void* src, size_t count, cudaMemcpyKind kind) {
  return copy_bytes(__func__, dst, src, count, kind, nullptr, true);
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind, cudaStream_t stream) {
  return copy_bytes(__func__, dst, src, count, kind, stream, false);
}

cudaError_t cudaMemsetAsync(void* devPtr, int value, size_t count, cudaStream_t stream) {
  return gpusim::with_stream(__func__, stream, [&](Stream& found) {
    if (count == 0) return cudaSuccess;
    gpusim::require_reachable(*found.context, devPtr, count, "cudaMemsetAsync");
    gpusim::enqueue(found, {.name = "cudaMemsetAsync", .run = [=] { std::memset(devPtr, value, count); }});
    return cudaSuccess;
  });
}
