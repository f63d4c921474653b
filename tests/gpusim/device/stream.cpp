#include "tests/gpusim/device/stream.hpp"

#include <chrono>
#include <vector>

#include "tests/gpusim/device/capture.hpp"
#include "tests/gpusim/device/memory.hpp"
#include "tests/gpusim/device/violation.hpp"

namespace gpusim {
namespace {

using Clock = std::chrono::steady_clock;

// A real query returns at once. This keeps a polling program's other duties, such as its deadlines, going.
constexpr auto time_slice = std::chrono::milliseconds(100);

struct StreamEntry {
  std::shared_ptr<Stream> stream;
  bool legacy;
};

auto& streams = *new std::vector<StreamEntry>;

Stream& add_stream(Context& context, bool non_blocking, bool legacy) {
  std::erase_if(streams, [](const StreamEntry& e) { return e.stream->destroyed && e.stream->queue.empty(); });
  auto stream = std::make_shared<Stream>();
  stream->context = &context;
  stream->non_blocking = non_blocking;
  return *streams.emplace_back(StreamEntry{std::move(stream), legacy}).stream;
}

Stream& legacy_stream(Context& context) {
  for (const auto& [stream, legacy] : streams) {
    if (legacy && stream->context == &context) return *stream;
  }
  return add_stream(context, false, true);
}

bool can_start(const Work& work) { return work.after.reached() && (!work.ready || work.ready()); }

void run_first(Stream& stream) {
  const Work& work = stream.queue.front();
  if (work.run) {
    begin_work(work.name);
    work.run();
    end_work();
  }
  stream.queue.pop_front();
  ++stream.finished;
}

/// Runs one piece of work that is early, or is only a wait that has been met.
bool run_early_work() {
  for (const auto& [stream, legacy] : streams) {
    if (stream->queue.empty()) continue;
    const Work& work = stream->queue.front();
    if ((work.early || !work.run) && can_start(work)) {
      run_first(*stream);
      return true;
    }
  }
  return false;
}

/// Runs the one piece of work that `stream` needs next, on whichever stream it is.
bool run_needed_work(Stream& stream) {
  const Work& work = stream.queue.front();
  if (!work.after.reached()) return run_needed_work(*work.after.stream);
  if (!can_start(work)) return false;
  run_first(stream);
  return true;
}

}  // namespace

bool Mark::reached() const { return !stream || stream->finished >= count; }

cudaStream_t create_stream(Context& context, bool non_blocking) {
  return reinterpret_cast<cudaStream_t>(&add_stream(context, non_blocking, false));
}

Stream& find_stream(Context& context, cudaStream_t handle, const char* call) {
  if (handle == nullptr || handle == cudaStreamLegacy) return legacy_stream(context);
  for (const auto& [stream, legacy] : streams) {
    if (stream.get() == reinterpret_cast<Stream*>(handle) && !stream->destroyed) return *stream;
  }
  violation("%s is given a stream that was destroyed or never made", call);
}

bool is_legacy(Stream& stream) { return !stream.non_blocking && &stream == &legacy_stream(*stream.context); }

void enqueue(Stream& stream, Work work) {
  if (stream.capture) return stream.capture->add(stream, work.name, [work](Stream& lane) { enqueue(lane, work); });
  if (stream.reserved_by != nullptr) {
    violation("%s uses a stream while %s is still in progress on it", work.name, stream.reserved_by);
  }
  if (!stream.non_blocking) {
    const bool on_legacy = is_legacy(stream);
    for (const auto& [other, legacy] : streams) {
      if (other->context != stream.context || other->non_blocking || other->queue.empty()) continue;
      if (legacy != on_legacy) stream.queue.push_back({.name = work.name, .after = other->end()});
    }
  }
  stream.queue.push_back(std::move(work));
}

bool advance(const Mark& mark) {
  const auto stop = Clock::now() + time_slice;
  while (!mark.reached() && (run_early_work() || run_needed_work(*mark.stream)) && Clock::now() < stop) {
  }
  close_memory();
  return mark.reached();
}

void wait_for(const Mark& mark) {
  while (!advance(mark)) yield_device();
}

void wait_for_all(const Context& context) {
  std::vector<Mark> ends;
  for (const auto& [stream, legacy] : streams) {
    if (stream->context == &context) ends.push_back(stream->end());
  }
  // The newest goes first, since consumers tend to be made after their producers.
  for (; !ends.empty(); ends.pop_back()) wait_for(ends.back());
}

}  // namespace gpusim
