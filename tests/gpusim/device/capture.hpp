// The rules are those of "Creating a graph using stream capture" in the CUDA programming guide.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "tests/gpusim/device/stream.hpp"

namespace gpusim {

/// Captured work. Each stream of the capture is a lane, and lane 0 is the one on which it began.
struct Graph {
  struct Node {
    std::size_t lane;
    std::function<void(Stream&)> queue;  ///< Called at each launch. It holds its arguments as they were at capture.
    std::optional<std::size_t> after;    ///< A node on any lane that the rest of this lane waits for.
  };
  std::size_t lanes = 1;
  std::vector<Node> nodes;
};

/// What an event stands for when it was last recorded in a capture.
struct CapturedMark {
  std::shared_ptr<Capture> capture;
  std::size_t node = 0;
  std::vector<std::size_t> work_before;  ///< How much of each lane's work comes before it.
};

class Capture : public std::enable_shared_from_this<Capture> {
 public:
  static cudaError_t begin(Stream& origin, cudaStreamCaptureMode mode);
  /// Unless it is called on the wrong stream or thread, it takes all of the capture's streams out of it.
  static cudaError_t end(Stream& origin, Graph& graph);

  /// The error, if `stream` cannot be used: its capture is invalid, or it is the legacy stream and would wait for one.
  static cudaError_t check_usable(Stream& stream);
  /// For a call such as cudaMalloc, which a capture cannot see. It invalidates the captures that forbid it.
  static cudaError_t check_unsafe_call();
  /// For a wait for the whole device, which every capture forbids.
  static cudaError_t check_device_wait();

  bool is_valid() const { return valid_; }
  /// Returns `error`.
  cudaError_t invalidate(cudaError_t error);

  void add(Stream& stream, const char* call, std::function<void(Stream&)> queue);
  CapturedMark mark(Stream& stream);
  /// `stream` becomes part of the mark's capture if it is in none.
  static cudaError_t wait(Stream& stream, const CapturedMark& mark);

 private:
  struct Lane {
    std::shared_ptr<Stream> stream;
    std::vector<std::size_t> work_before;  ///< As in CapturedMark, for the lane's end.
  };

  std::size_t lane_of(Stream& stream);
  void check_alone(const char* call) const;

  cudaStreamCaptureMode mode_ = cudaStreamCaptureModeGlobal;
  std::thread::id thread_ = std::this_thread::get_id();
  bool valid_ = true;
  std::vector<Lane> lanes_;  ///< Empty once it has ended.
  Graph graph_;
};

/// Queues the graph behind the work on `stream`. Its other lanes run on streams of their own.
void launch(const Graph& graph, Stream& stream);

}  // namespace gpusim
