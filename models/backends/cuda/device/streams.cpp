#include "models/backends/cuda/device/streams.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include "core/text.hpp"

namespace hpctrain::models::cuda {

std::string describe(cudaError_t status) {
  return fmt::format("{} ({})", cudaGetErrorString(status), cudaGetErrorName(status));
}

void blame_address_space_limit(std::string_view what) {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return;
  throw Error(ExitCode::unavailable,
              fmt::format("{} failed with the address space limited to {} (ulimit -v, h_vmem)", what,
                          format_bytes(limit.rlim_cur)),
              "CUDA reserves far more address space than it uses. Run `ulimit -v unlimited` in the job. Under Grid "
              "Engine, ask for memory with mem_free and not h_vmem.");
}

void check(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // This clears the error, which the next library would take for its own.
  const std::string problem = fmt::format("{} failed: {}", call, describe(status));
  if (status == cudaErrorMemoryAllocation) {
    blame_address_space_limit(call);
    throw Error(ExitCode::unavailable, problem,
                "Lower train.micro_batch, and check with nvidia-smi that nothing else is using the GPU.");
  }
  throw Error(ExitCode::failure, problem,
              "Earlier work on the GPU may be the cause. Run with CUDA_LAUNCH_BLOCKING=1 to find out which.");
}

Stream make_stream(Priority priority) {
  int lowest = 0;
  int highest = 0;
  HPCTRAIN_CUDA_CHECK(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
  const int level = priority == Priority::high ? highest : lowest;
  return Stream::make([&](cudaStream_t* stream) {
    HPCTRAIN_CUDA_CHECK(cudaStreamCreateWithPriority(stream, cudaStreamNonBlocking, level));
  });
}

EventHandle make_event_handle() {
  return EventHandle::make(
      [](cudaEvent_t* event) { HPCTRAIN_CUDA_CHECK(cudaEventCreateWithFlags(event, cudaEventDisableTiming)); });
}

}  // namespace hpctrain::models::cuda
