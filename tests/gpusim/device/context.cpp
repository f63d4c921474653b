#include "tests/gpusim/device/context.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <list>

#include "tests/gpusim/device/machine.hpp"
#include "tests/gpusim/device/trace.hpp"
#include "tests/gpusim/device/violation.hpp"
#include "tests/gpusim/device/visibility.hpp"

namespace gpusim {
namespace {

std::mutex device_mutex;
thread_local Context* thread_context = nullptr;

// Like the rest of the simulator's state, this is never destroyed, as other threads may outlive static destructors.
std::list<Context>& contexts = *new std::list<Context>;

/// The driver reserves far more address space than it will use. This much has been reported of a small job.
constexpr rlim_t reserved_address_space = rlim_t{160} << 30;

cudaError_t start_driver() {
  if (!machine().has_driver) return cudaErrorInsufficientDriver;
  if (machine().driver_cuda_version.value_or(CUDART_VERSION) / 1000 < CUDART_VERSION / 1000)
    return cudaErrorInsufficientDriver;
  if (ordinals().empty()) return cudaErrorNoDevice;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return limit.rlim_cur < reserved_address_space ? cudaErrorMemoryAllocation : cudaSuccess;
}

/// A second context is deliberate if cudaSetDevice asked for both, and otherwise a stray one.
void refuse_stray_context() {
  if (contexts.size() < 2) return;
  for (const Context& stray : contexts) {
    if (stray.implied_by == nullptr) continue;
    const Context& other = &stray == &contexts.front() ? contexts.back() : contexts.front();
    violation("stray context on GPU %d, made by %s on a thread that had selected no device; the process uses GPU %d",
              stray.gpu, stray.implied_by, other.gpu);
  }
}

cudaError_t bind_context(int ordinal, const char* implied_by) {
  if (const cudaError_t error = check_ordinal(ordinal)) return error;
  auto found = std::find_if(contexts.begin(), contexts.end(), [&](const Context& c) { return c.ordinal == ordinal; });
  if (found == contexts.end()) {
    const int gpu = ordinals()[ordinal];
    if (machine().gpus[gpu].lost) return cudaErrorUnknown;
    auto tenancy = Tenancy::take(gpu);
    if (!tenancy) return cudaErrorDevicesUnavailable;
    // About what a context costs on an H100, but less on a card that a test has made tiny.
    tenancy->add_bytes(std::min<std::size_t>(512 << 20, machine().gpus[gpu].memory / 32));
    found = contexts.insert(contexts.end(), {ordinal, gpu, *tenancy, implied_by});
    trace("contexts", machine().gpus[gpu].label);
    refuse_stray_context();
  }
  thread_context = &*found;
  return cudaSuccess;
}

}  // namespace

std::unique_lock<std::mutex> lock_device() { return std::unique_lock(device_mutex); }

void yield_device() {
  device_mutex.unlock();
  usleep(200);
  device_mutex.lock();
}

const std::vector<int>& ordinals() {
  static const auto& visible =
      *new std::vector(visible_gpus(std::getenv("CUDA_VISIBLE_DEVICES"), std::getenv("CUDA_DEVICE_ORDER")));
  return visible;
}

cudaError_t check_ordinal(int ordinal) {
  static const cudaError_t started = start_driver();
  if (started != cudaSuccess) return started;
  return ordinal >= 0 && ordinal < std::ssize(ordinals()) ? cudaSuccess : cudaErrorInvalidDevice;
}

int current_ordinal() { return thread_context != nullptr ? thread_context->ordinal : 0; }

cudaError_t select_device(int ordinal) { return bind_context(ordinal, nullptr); }

cudaError_t current_context(const char* call, Context*& context) {
  const cudaError_t error = thread_context != nullptr ? cudaSuccess : bind_context(0, call);
  context = thread_context;
  return error;
}

}  // namespace gpusim
