#include "tests/gpusim/device/capture.hpp"

#include <algorithm>
#include <utility>

#include "tests/gpusim/device/violation.hpp"

namespace gpusim {
namespace {

auto& open_captures = *new std::vector<std::shared_ptr<Capture>>;

template <typename Forbids>
cudaError_t invalidate_captures(cudaError_t error, const Forbids& forbids) {
  cudaError_t result = cudaSuccess;
  for (const auto& capture : open_captures) {
    if (forbids(*capture)) result = capture->invalidate(error);
  }
  return result;
}

}  // namespace

cudaError_t Capture::begin(Stream& origin, cudaStreamCaptureMode mode) {
  if (is_legacy(origin)) return cudaErrorStreamCaptureUnsupported;
  if (origin.capture) return cudaErrorIllegalState;
  const auto capture = open_captures.emplace_back(std::make_shared<Capture>());
  capture->mode_ = mode;
  capture->lane_of(origin);
  return cudaSuccess;
}

cudaError_t Capture::end(Stream& origin, Graph& graph) {
  const std::shared_ptr<Capture> capture = origin.capture;
  if (!capture) return cudaErrorIllegalState;
  if (capture->lane_of(origin) != 0) return capture->invalidate(cudaErrorStreamCaptureUnmatched);
  if (capture->mode_ != cudaStreamCaptureModeRelaxed && capture->thread_ != std::this_thread::get_id())
    return capture->invalidate(cudaErrorStreamCaptureWrongThread);
  capture->check_alone("cudaStreamEndCapture");
  std::erase(open_captures, capture);
  const std::vector<Lane> lanes = std::exchange(capture->lanes_, {});
  bool joined = true;
  for (std::size_t lane = 0; lane < lanes.size(); ++lane) {
    lanes[lane].stream->capture.reset();
    joined = joined && lanes[0].work_before[lane] == lanes[lane].work_before[lane];
  }
  graph = std::exchange(capture->graph_, {});
  if (!capture->valid_) return cudaErrorStreamCaptureInvalidated;
  return joined ? cudaSuccess : cudaErrorStreamCaptureUnjoined;
}

cudaError_t Capture::check_usable(Stream& stream) {
  if (stream.capture) return stream.capture->valid_ ? cudaSuccess : cudaErrorStreamCaptureInvalidated;
  if (!is_legacy(stream)) return cudaSuccess;
  return invalidate_captures(cudaErrorStreamCaptureImplicit, [](const Capture& capture) {
    return std::ranges::any_of(capture.lanes_, [](const Lane& lane) { return !lane.stream->non_blocking; });
  });
}

cudaError_t Capture::check_unsafe_call() {
  return invalidate_captures(cudaErrorStreamCaptureUnsupported, [](const Capture& capture) {
    return capture.mode_ == cudaStreamCaptureModeGlobal ||
           (capture.mode_ == cudaStreamCaptureModeThreadLocal && capture.thread_ == std::this_thread::get_id());
  });
}

cudaError_t Capture::check_device_wait() {
  return invalidate_captures(cudaErrorStreamCaptureUnsupported, [](const Capture&) { return true; });
}

cudaError_t Capture::invalidate(cudaError_t error) {
  valid_ = false;
  return error;
}

void Capture::add(Stream& stream, const char* call, std::function<void(Stream&)> queue) {
  check_alone(call);
  const std::size_t lane = lane_of(stream);
  ++lanes_[lane].work_before[lane];
  graph_.nodes.push_back({lane, std::move(queue), std::nullopt});
}

CapturedMark Capture::mark(Stream& stream) {
  check_alone("cudaEventRecord");
  const std::size_t lane = lane_of(stream);
  graph_.nodes.push_back({lane, nullptr, std::nullopt});
  return {shared_from_this(), graph_.nodes.size() - 1, lanes_[lane].work_before};
}

cudaError_t Capture::wait(Stream& stream, const CapturedMark& mark) {
  if (!mark.capture) return stream.capture->invalidate(cudaErrorStreamCaptureIsolation);
  Capture& capture = *mark.capture;
  if (capture.lanes_.empty())
    return stream.capture ? stream.capture->invalidate(cudaErrorCapturedEvent) : cudaErrorCapturedEvent;
  if (!capture.valid_) return cudaErrorStreamCaptureInvalidated;
  if (is_legacy(stream)) return capture.invalidate(cudaErrorStreamCaptureImplicit);
  if (stream.capture && stream.capture != mark.capture)
    return capture.invalidate(stream.capture->invalidate(cudaErrorStreamCaptureMerge));
  capture.check_alone("cudaStreamWaitEvent");
  const std::size_t lane = capture.lane_of(stream);
  std::vector<std::size_t>& before = capture.lanes_[lane].work_before;
  for (std::size_t other = 0; other < mark.work_before.size(); ++other)
    before[other] = std::max(before[other], mark.work_before[other]);
  capture.graph_.nodes.push_back({lane, nullptr, mark.node});
  return cudaSuccess;
}

std::size_t Capture::lane_of(Stream& stream) {
  for (std::size_t lane = 0; lane < lanes_.size(); ++lane) {
    if (lanes_[lane].stream.get() == &stream) return lane;
  }
  stream.capture = shared_from_this();
  lanes_.push_back({stream.shared_from_this(), {}});
  for (Lane& lane : lanes_) lane.work_before.resize(lanes_.size());
  graph_.lanes = lanes_.size();
  return lanes_.size() - 1;
}

/// Graphs are not thread-safe, and a call that is in progress edits this one from another thread.
void Capture::check_alone(const char* call) const {
  for (const Lane& lane : lanes_) {
    if (const char* other = lane.stream->reserved_by)
      violation("%s uses a capture while %s is still in progress in it", call, other);
  }
}

void launch(const Graph& graph, Stream& stream) {
  std::vector<Stream*> lanes{&stream};
  while (lanes.size() < graph.lanes) lanes.push_back(reinterpret_cast<Stream*>(create_stream(*stream.context, true)));
  std::vector<Mark> ends;
  for (const Graph::Node& node : graph.nodes) {
    Stream& lane = *lanes[node.lane];
    if (node.after) enqueue(lane, {.name = "cudaGraphLaunch", .after = ends[*node.after]});
    if (node.queue) node.queue(lane);
    ends.push_back(lane.end());
  }
  for (std::size_t lane = 1; lane < lanes.size(); ++lane) lanes[lane]->destroyed = true;
}

}  // namespace gpusim
