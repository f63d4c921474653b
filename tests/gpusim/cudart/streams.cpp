#include <chrono>
#include <map>
#include <utility>

#include "tests/gpusim/cudart/entry.hpp"
#include "tests/gpusim/device/clock.hpp"
#include "tests/gpusim/device/trace.hpp"
#include "tests/gpusim/device/violation.hpp"

using gpusim::Capture;
using gpusim::Context;
using gpusim::Stream;
using gpusim::with_context;
using gpusim::with_stream;

struct CUevent_st {
  using Time = std::chrono::steady_clock::time_point;

  Context* context;
  bool timed;
  gpusim::Mark mark;
  std::shared_ptr<Time> time;
  bool polled = false;
  gpusim::CapturedMark captured;  ///< If it was last recorded in a capture.
  long graphs_before = 0;
};

namespace {

auto& events = *new std::map<cudaEvent_t, std::unique_ptr<CUevent_st>>;

void check_event(const char* call, cudaEvent_t event) {
  if (!events.contains(event)) gpusim::violation("%s is given an event that was destroyed or never made", call);
}

template <typename Body>
cudaError_t with_event(const char* call, cudaEvent_t event, const Body& body) {
  return with_context(call, [&](Context& context) {
    check_event(call, event);
    return body(context);
  });
}

/// Neither a stream in a capture nor an event from one can be asked about or waited for.
cudaError_t check_askable(Capture* capture, cudaError_t error) {
  return capture != nullptr ? capture->invalidate(error) : Capture::check_unsafe_call();
}

/// The first query of unfinished work runs nothing, so that every caller meets cudaErrorNotReady. Asking again counts
/// as waiting. The trace tells how many graphs were launched behind the work, which keep the GPU busy meanwhile.
cudaError_t query_mark(const gpusim::Mark& mark, bool& polled, long graphs_behind) {
  if (!mark.reached()) {
    if (!std::exchange(polled, true)) return cudaErrorNotReady;
    gpusim::trace_call("wait", std::to_string(graphs_behind));
  }
  if (gpusim::advance(mark)) {
    polled = false;
    return cudaSuccess;
  }
  gpusim::yield_device();
  return cudaErrorNotReady;
}

void record_event(cudaEvent_t event, Stream& stream) {
  gpusim::Work work{.name = "cudaEventRecord"};
  check_event(work.name, event);
  if (event->timed) {
    event->time = std::make_shared<CUevent_st::Time>();
    work.run = [time = event->time] { *time = gpusim::device_time(); };
  }
  gpusim::enqueue(stream, std::move(work));
  event->mark = stream.end();
  event->captured = {};
  event->polled = false;
  event->graphs_before = gpusim::graph_launches();
}

cudaError_t record_or_capture(const char* call, cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return with_stream(call, stream, [&](Stream& found) {
    check_event(call, event);
    if (event->context != found.context) return cudaErrorInvalidResourceHandle;
    if (flags == cudaEventRecordExternal) {
      if (!found.capture) return cudaErrorIllegalState;
      found.capture->add(found, call, [event](Stream& lane) { record_event(event, lane); });
    } else if (found.capture) {
      event->captured = found.capture->mark(found);
    } else {
      record_event(event, found);
    }
    return cudaSuccess;
  });
}

cudaError_t make_stream(const char* call, cudaStream_t* stream, unsigned flags) {
  return with_context(call, [&](Context& context) {
    if ((flags & ~cudaStreamNonBlocking) != 0) return cudaErrorInvalidValue;
    *stream = gpusim::create_stream(context, flags == cudaStreamNonBlocking);
    return cudaSuccess;
  });
}

}  // namespace

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* pStream, unsigned flags) {
  return make_stream(__func__, pStream, flags);
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* pStream, unsigned flags, int /*priority*/) {
  return make_stream(__func__, pStream, flags);
}

cudaError_t cudaDeviceGetStreamPriorityRange(int* leastPriority, int* greatestPriority) {
  return with_context(__func__, [&](Context&) {
    if (leastPriority != nullptr) *leastPriority = 0;
    if (greatestPriority != nullptr) *greatestPriority = -5;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return with_stream(__func__, stream, [&](Stream& found) {
    if (stream == nullptr || stream == cudaStreamLegacy) return cudaErrorInvalidResourceHandle;
    found.destroyed = true;
    return cudaSuccess;
  });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return with_stream(__func__, stream, [](Stream& found) {
    if (const cudaError_t error = check_askable(found.capture.get(), cudaErrorStreamCaptureUnsupported)) return error;
    return query_mark(found.end(), found.polled, 0);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return with_stream(__func__, stream, [](Stream& found) {
    if (const cudaError_t error = check_askable(found.capture.get(), cudaErrorStreamCaptureUnsupported)) return error;
    gpusim::enqueue(found, {.name = "cudaStreamSynchronize"});
    gpusim::wait_for(found.end());
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return with_stream(__func__, stream, [&](Stream& found) {
    check_event("cudaStreamWaitEvent", event);
    if (flags != cudaEventWaitDefault) return cudaErrorInvalidValue;
    if (found.capture || event->captured.capture) return Capture::wait(found, event->captured);
    gpusim::enqueue(found, {.name = "cudaStreamWaitEvent", .after = event->mark});
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return with_context(__func__, [&](Context& context) {
    if ((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) != 0) return cudaErrorInvalidValue;
    auto made = std::make_unique<CUevent_st>(CUevent_st{&context, (flags & cudaEventDisableTiming) == 0});
    *event = made.get();
    events[*event] = std::move(made);
    return cudaSuccess;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return with_event(__func__, event, [&](Context&) {
    events.erase(event);
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return record_or_capture(__func__, event, stream, cudaEventRecordDefault);
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  return record_or_capture(__func__, event, stream, flags);
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return with_event(__func__, event, [&](Context&) {
    if (const cudaError_t error = check_askable(event->captured.capture.get(), cudaErrorCapturedEvent)) return error;
    return query_mark(event->mark, event->polled, gpusim::graph_launches() - event->graphs_before);
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return with_event(__func__, event, [&](Context&) {
    if (const cudaError_t error = check_askable(event->captured.capture.get(), cudaErrorCapturedEvent)) return error;
    // The mark is copied, since another thread may record the event again during the wait.
    gpusim::wait_for(gpusim::Mark(event->mark));
    return cudaSuccess;
  });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
  return with_event(__func__, start, [&](Context&) {
    check_event("cudaEventElapsedTime", end);
    if (!start->time || !end->time) return cudaErrorInvalidResourceHandle;
    if (!start->mark.reached() || !end->mark.reached()) return cudaErrorNotReady;
    *ms = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return cudaSuccess;
  });
}
