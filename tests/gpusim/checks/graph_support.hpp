#pragma once

#include <functional>

#include "tests/gpusim/checks/support.hpp"

namespace checks {

using Executable = hpctrain::Handle<cudaGraphExec_t, cudaGraphExecDestroy>;

inline void begin_capture(const Stream& stream) {
  ok(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeThreadLocal));
}

/// The executable outlives the graph that it was made from.
inline Executable capture(const Stream& stream, const std::function<void()>& queue_work) {
  begin_capture(stream);
  queue_work();
  const auto graph = hpctrain::Handle<cudaGraph_t, cudaGraphDestroy>::make(
      [&](cudaGraph_t* made) { ok(cudaStreamEndCapture(stream.get(), made)); });
  return Executable::make([&](cudaGraphExec_t* made) {
    ok(cudaGraphInstantiateWithFlags(made, graph.get(), cudaGraphInstantiateFlagUseNodePriority));
  });
}

}  // namespace checks
