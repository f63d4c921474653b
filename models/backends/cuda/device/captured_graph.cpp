#include "models/backends/cuda/device/captured_graph.hpp"

namespace hpctrain::models::cuda {
namespace {

using GraphHandle = Handle<cudaGraph_t, cudaGraphDestroy>;

void drop_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
}

GraphHandle capture_stream(cudaStream_t stream, const std::function<void()>& queue_work) {
  // The global capture mode would also restrict other threads, and NCCL's threads call CUDA at any time.
  HPCTRAIN_CUDA_CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
  Handle<cudaStream_t, drop_capture> capturing(stream);
  queue_work();
  capturing.release();
  return GraphHandle::make([&](cudaGraph_t* graph) { HPCTRAIN_CUDA_CHECK(cudaStreamEndCapture(stream, graph)); });
}

class CapturedCudaGraph final : public CapturedGraph {
 public:
  CapturedCudaGraph(cudaStream_t stream, const GraphHandle& graph) : stream_(stream) {
    // Without the flag, NCCL's kernels would lose the priority of the stream that they were captured from.
    executable_ = decltype(executable_)::make([&](cudaGraphExec_t* made) {
      HPCTRAIN_CUDA_CHECK(cudaGraphInstantiateWithFlags(made, graph.get(), cudaGraphInstantiateFlagUseNodePriority));
    });
  }

  void replay() override {
    const cudaError_t status = cudaGraphLaunch(executable_.get(), stream_);
    if (status == cudaSuccess) return;
    throw Error(ExitCode::failure, "cudaGraphLaunch failed: " + describe(status),
                "Earlier work on the GPU may be the cause. Set runtime.cuda_graph = false, and run with "
                "CUDA_LAUNCH_BLOCKING=1 to find out which.");
  }

 private:
  cudaStream_t stream_;
  Handle<cudaGraphExec_t, cudaGraphExecDestroy> executable_;
};

}  // namespace

std::unique_ptr<CapturedGraph> capture_graph(cudaStream_t stream, const std::function<void()>& queue_work) try {
  return std::make_unique<CapturedCudaGraph>(stream, capture_stream(stream, queue_work));
} catch (const Error&) {
  cudaGetLastError();  // This clears the error, which the next library would take for its own.
  throw;
}

bool is_capturing(cudaStream_t stream) {
  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  HPCTRAIN_CUDA_CHECK(cudaStreamIsCapturing(stream, &status));
  return status != cudaStreamCaptureStatusNone;
}

}  // namespace hpctrain::models::cuda
