#include <map>

#include "tests/gpusim/cudart/entry.hpp"
#include "tests/gpusim/device/violation.hpp"

using gpusim::Capture;
using gpusim::Context;
using gpusim::find_stream;
using gpusim::Stream;
using gpusim::with_context;

struct CUgraph_st {
  gpusim::Graph graph;
};

struct CUgraphExec_st {
  gpusim::Graph graph;
  gpusim::Mark last_launch;
};

namespace {

auto& graphs = *new std::map<cudaGraph_t, std::unique_ptr<CUgraph_st>>;
auto& executables = *new std::map<cudaGraphExec_t, std::unique_ptr<CUgraphExec_st>>;
long launches = 0;

template <typename T>
T* keep(std::map<T*, std::unique_ptr<T>>& all, const gpusim::Graph& graph) {
  auto made = std::make_unique<T>();
  made->graph = graph;
  T* handle = made.get();
  all[handle] = std::move(made);
  return handle;
}

template <typename T>
void check_graph(const char* call, const std::map<T*, std::unique_ptr<T>>& all, T* handle) {
  if (!all.contains(handle)) gpusim::violation("%s is given a graph that was destroyed or never made", call);
}

template <typename T>
cudaError_t destroy_graph(const char* call, std::map<T*, std::unique_ptr<T>>& all, T* handle) {
  return with_context(call, [&](Context&) {
    if (handle == nullptr) return cudaErrorInvalidValue;
    check_graph(call, all, handle);
    all.erase(handle);
    return cudaSuccess;
  });
}

}  // namespace

long gpusim::graph_launches() { return launches; }

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return gpusim::with_stream(__func__, stream, [&](Stream& found) { return Capture::begin(found, mode); });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* pGraph) {
  // The capture ends even if the call is made to fail.
  const cudaError_t injected = gpusim::injected_error(__func__);
  const auto lock = gpusim::lock_device();
  *pGraph = nullptr;
  Context* context = nullptr;
  gpusim::Graph graph;
  cudaError_t error = gpusim::current_context(__func__, context);
  if (error == cudaSuccess) error = Capture::end(find_stream(*context, stream, __func__), graph);
  if (error == cudaSuccess) error = injected;
  if (error == cudaSuccess) *pGraph = keep(graphs, graph);
  return gpusim::remember(error);
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* pCaptureStatus) {
  return with_context(__func__, [&](Context& context) {
    const auto& capture = find_stream(context, stream, "cudaStreamIsCapturing").capture;
    *pCaptureStatus = cudaStreamCaptureStatusNone;
    if (capture)
      *pCaptureStatus = capture->is_valid() ? cudaStreamCaptureStatusActive : cudaStreamCaptureStatusInvalidated;
    return cudaSuccess;
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* pGraphExec, cudaGraph_t graph, unsigned long long flags) {
  return gpusim::outside_capture(__func__, [&](Context&) {
    if (graph == nullptr) return cudaErrorInvalidValue;
    check_graph("cudaGraphInstantiateWithFlags", graphs, graph);
    if ((flags & ~cudaGraphInstantiateFlagUseNodePriority) != 0)
      gpusim::violation("that flag of a graph is not modelled");
    *pGraphExec = keep(executables, graph->graph);
    return cudaSuccess;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream) {
  return gpusim::with_stream(__func__, stream, [&](Stream& found) {
    check_graph("cudaGraphLaunch", executables, graphExec);
    if (found.capture) return found.capture->invalidate(cudaErrorStreamCaptureUnsupported);
    ++launches;
    gpusim::enqueue(found, {.name = "cudaGraphLaunch", .after = graphExec->last_launch});
    gpusim::launch(graphExec->graph, found);
    graphExec->last_launch = found.end();
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) { return destroy_graph(__func__, graphs, graph); }

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graphExec) { return destroy_graph(__func__, executables, graphExec); }
