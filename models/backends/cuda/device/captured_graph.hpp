#pragma once

#include <functional>
#include <memory>

#include "models/backends/cuda/device/streams.hpp"
#include "models/backends/device.hpp"

namespace hpctrain::models::cuda {

/// Captures what `queue_work` queues on `stream`, and on streams that fork from it and join it again, as a CUDA graph.
/// Meanwhile this thread may neither allocate nor ask whether any work has finished. If it throws, the stream can be
/// used as before. A graph that holds NCCL's work must end before the communicator.
std::unique_ptr<CapturedGraph> capture_graph(cudaStream_t stream, const std::function<void()>& queue_work);

bool is_capturing(cudaStream_t stream);

}  // namespace hpctrain::models::cuda
