#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

// What `io` and `models` need from the layers above them.

namespace hpctrain {

/// A block of host or device memory, aligned to `memory_alignment`, that frees itself.
using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;
inline constexpr size_t memory_alignment = 256;

class HostAllocator {
 public:
  virtual ~HostAllocator() = default;
  /// Allocates pinned memory, which the device can copy from and to while it computes.
  virtual Memory allocate_host(size_t bytes) = 0;
};

class ThreadStarter {
 public:
  virtual ~ThreadStarter() = default;
  /// Starts a thread that has selected the rank's device before it runs `body`.
  virtual std::jthread start_thread(std::function<void(std::stop_token)> body) = 0;
};

class Waiter {
 public:
  virtual ~Waiter() = default;
  /// Polls `done` until it holds, keeping communication moving, or throws at the deadline. For the main thread.
  /// `what` completes "waiting for ...".
  virtual void wait_until(std::string_view what, const std::function<bool()>& done) = 0;
};

/// A rank's index among the ranks that share memory on its node, and their number.
struct NodePlace {
  int rank = 0;
  int ranks = 1;
};

struct NodeMemory {
  Memory memory;  ///< null if the node has no room
  NodePlace sharers;
};

/// The ranks that train one model. All of them make the same calls in the same order, from their main threads.
/// A rank may instead throw at any point: the others then throw from their next call, and the fault is reported once.
class RankGroup {
 public:
  virtual ~RankGroup() = default;
  virtual int rank() const = 0;
  virtual int size() const = 0;
  /// Returns every rank's bytes, in rank order.
  virtual std::vector<std::string> all_gather(std::string_view mine) = 0;
  /// Returns rank 0's bytes.
  virtual std::string broadcast(std::string_view bytes) = 0;
  virtual void barrier() = 0;
  /// Long work calls this heartbeat to show that the rank is not stuck. It is cheap, and is not a collective.
  virtual void note_progress() {}
  /// Returns this rank's place among the ranks of its node. It is not a collective.
  virtual NodePlace node_place() const { return {}; }
  /// Maps one block into all ranks of a node. What one writes before a barrier, the others see after it.
  virtual NodeMemory share_memory(size_t /*bytes*/) { return {}; }
};

}  // namespace hpctrain
