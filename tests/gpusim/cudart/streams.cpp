#include <chrono>
#include <map>
#include <utility>

#include "tests/gpusim/cudart/entry.hpp"
#include "tests/gpusim/device/clock.hpp"
#include "tests/gpusim/device/stream.hpp"
#include "tests/gpusim/device/violation.hpp"

using gpusim::Context;
using gpusim::find_stream;
using gpusim::Stream;
using gpusim::with_context;

struct CUevent_st {
  using Time = std::chrono::steady_clock::time_point;

  Context* context;
  bool timed;
  gpusim::Mark mark;
  std::shared_ptr<Time> time;
  bool polled = false;
};

namespace {

auto& events = *new std::map<cudaEvent_t, std::unique_ptr<CUevent_st>>;

template <typename Body>
cudaError_t with_stream(const char* call, cudaStream_t stream, const Body& body) {
  return with_context(call, [&](Context& context) { return body(find_stream(context, stream, call)); });
}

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

/// The first query of unfinished work runs nothing, so that every caller meets cudaErrorNotReady.
cudaError_t query_mark(const gpusim::Mark& mark, bool& polled) {
  if (!mark.reached() && !std::exchange(polled, true)) return cudaErrorNotReady;
  if (gpusim::advance(mark)) {
    polled = false;
    return cudaSuccess;
  }
  gpusim::yield_device();
  return cudaErrorNotReady;
}

cudaError_t make_stream(const char* call, cudaStream_t* stream, unsigned flags) {
  return with_context(call, [&](Context& context) {
    if ((flags & ~cudaStreamNonBlocking) != 0) return cudaErrorInvalidValue;
    *stream = gpusim::create_stream(context, flags == cudaStreamNonBlocking);
    return cudaSuccess;
  });
}

cudaError_t make_event(const char* call, cudaEvent_t* event, unsigned flags) {
  return with_context(call, [&](Context& context) {
    if ((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) != 0) return cudaErrorInvalidValue;
    auto made = std::make_unique<CUevent_st>(CUevent_st{&context, (flags & cudaEventDisableTiming) == 0});
    *event = made.get();
    events[*event] = std::move(made);
    return cudaSuccess;
  });
}

}  // namespace

cudaError_t cudaStreamCreate(cudaStream_t* pStream) { return make_stream(__func__, pStream, cudaStreamDefault); }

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
  return with_stream(__func__, stream, [](Stream& found) { return query_mark(found.end(), found.polled); });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return with_stream(__func__, stream, [](Stream& found) {
    gpusim::enqueue(found, {.name = "cudaStreamSynchronize"});
    gpusim::wait_for(found.end());
    return cudaSuccess;
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return with_stream(__func__, stream, [&](Stream& found) {
    check_event("cudaStreamWaitEvent", event);
    if (flags != cudaEventWaitDefault) return cudaErrorInvalidValue;
    gpusim::enqueue(found, {.name = "cudaStreamWaitEvent", .after = event->mark});
    return cudaSuccess;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return make_event(__func__, event, cudaEventDefault); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) { return make_event(__func__, event, flags); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return with_event(__func__, event, [&](Context&) {
    events.erase(event);
    return cudaSuccess;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return with_stream(__func__, stream, [&](Stream& found) {
    gpusim::Work work{.name = "cudaEventRecord"};
    check_event(work.name, event);
    if (event->context != found.context) return cudaErrorInvalidResourceHandle;
    if (event->timed) {
      event->time = std::make_shared<CUevent_st::Time>();
      work.run = [time = event->time] { *time = gpusim::device_time(); };
    }
    gpusim::enqueue(found, std::move(work));
    event->mark = found.end();
    return cudaSuccess;
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return with_event(__func__, event, [&](Context&) { return query_mark(event->mark, event->polled); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return with_event(__func__, event, [&](Context&) {
    // A copy, since another thread may record the event again during the wait.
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
