#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/batch.hpp"
#include "core/services.hpp"
#include "models/ir/buffer.hpp"
#include "models/ir/micro_batch_share.hpp"
#include "models/ops/step.hpp"
#include "models/passes/fusions.hpp"

namespace hpctrain::models {

/// One run of a plan's steps over consecutive micro-batches, of which only the last may be short, or over a part of
/// one. Operators read only `samples`, since the Engine hands them the batch's fields as buffers.
struct Pass {
  int64_t samples = 0;
  const std::byte* batch = nullptr;  ///< on the device
  std::shared_ptr<const BatchLayout> layout;
};

/// What an operator is prepared for.
struct OperatorOptions {
  Precision precision = Precision::fp32;
  bool deterministic = true;
  int64_t micro_batch = 1;
  std::vector<int64_t> pass_sizes;  ///< every Pass::samples that will occur, ascending and above 0
};

/// Where the ranks add up a batch norm's sums over the micro-batches that they share. backends/common/shared_norm.hpp
/// has its layout.
struct SharedSums {
  MicroBatchShare share;
  std::byte* table = nullptr;  ///< on the device
};

/// A step, ready to run. Making one touches no buffer and takes no device memory, so that a plan can be sized first.
class Operator {
 public:
  virtual ~Operator() = default;
  /// Returns the scratch memory that the most demanding pass size needs. All operators share it, so it keeps nothing
  /// between runs.
  virtual size_t workspace_bytes() const { return 0; }
  /// Queues the step. It neither allocates nor waits, and the same inputs give the same bits.
  virtual void run(const Pass& pass, const Addresses& buffers, std::byte* workspace) = 0;
  /// On a part of a micro-batch these two take the place of a batch norm's `run`. The first writes this rank's row of a
  /// table of zeros, and the second goes on once the table has been all-reduced. The workspace is kept between them.
  virtual void start_shared(const Pass& /*pass*/, const Addresses& /*buffers*/, std::byte* /*workspace*/,
                            const SharedSums& /*sums*/) {
    throw std::logic_error("only a batch norm shares its sums");
  }
  virtual void finish_shared(const Pass& /*pass*/, const Addresses& /*buffers*/, std::byte* /*workspace*/,
                             const SharedSums& /*sums*/) {}
  /// Benchmarks its candidate algorithms, for Device::choose_fastest. It overwrites the step's activations.
  virtual void time_choices(const Addresses& /*buffers*/, std::byte* /*workspace*/, Waiter& /*waiter*/) {}
  /// Whether it runs a graph that a library has fused, which start-up compares with the composed form.
  virtual bool is_library_graph() const { return false; }
  /// Why the library has no plan for that graph, in which case `run` throws. It is empty if there is one.
  virtual std::string refusal() const { return {}; }
};

/// Tells the host when queued work has finished.
class Event {
 public:
  virtual ~Event() = default;
  /// Records the event after all work that has been queued so far, as cudaEventRecord does.
  virtual void record() = 0;
  /// It never blocks, and is true for an event that has not been recorded.
  virtual bool query() = 0;
};

/// Prefetches batches to the device while it computes.
class Feeder {
 public:
  /// How many batches a feeder may hold on the device.
  static constexpr int slots = 2;

  virtual ~Feeder() = default;
  /// Returns the device's copy of `batch`, for work queued between this call and the next. `batch` comes from
  /// `allocate_host`, and stays unchanged until an event recorded after that work has completed.
  virtual const std::byte* feed(std::span<const std::byte> batch) = 0;
};

/// Work that was captured once, and is then queued at the cost of one launch.
class CapturedGraph {
 public:
  virtual ~CapturedGraph() = default;
  virtual void replay() = 0;
};

/// A rank's GPU, or its CPUs. Work happens in the order in which it is queued, perhaps after the call has returned.
/// Only the main thread queues work, and what a device makes must not outlive it.
class Device : public HostAllocator, public ThreadStarter {
 public:
  /// For the log, as in "NVIDIA H100 80GB HBM3".
  virtual std::string name() const = 0;
  /// Whether bf16 is faster here than fp32. Every precision that it `supports` gives right results.
  virtual bool has_fast_bf16() const = 0;
  virtual bool supports(Precision precision) const = 0;
  /// What `allocate` can still give this rank.
  virtual size_t free_memory() const = 0;
  /// The activations' size beyond which a larger pass gains nothing, if there is one.
  virtual std::optional<size_t> preferred_pass_bytes() const = 0;

  /// The memory is not initialised. Throws ExitCode::unavailable.
  virtual Memory allocate(size_t bytes) = 0;
  virtual void fill_with_zeros(std::byte* memory, size_t bytes) = 0;
  /// The host's side of a copy must come from `allocate_host`, and be left alone until a later event has completed.
  virtual void upload(std::byte* to, const std::byte* from, size_t bytes) = 0;
  virtual void download(std::byte* to, const std::byte* from, size_t bytes) = 0;

  virtual passes::Fusions fusions() const = 0;
  virtual std::unique_ptr<Operator> make_operator(const Step& step, const OperatorOptions& options) = 0;
  /// Makes each operator use the fastest algorithm that it has timed. All ranks call it.
  virtual void choose_fastest(RankGroup& /*ranks*/) {}
  virtual std::unique_ptr<Event> make_event() = 0;
  virtual std::unique_ptr<Feeder> make_feeder(size_t largest_batch_bytes) = 0;

  /// Captures what `queue_work` queues, in place of running it. A device that gains nothing by that returns null, and
  /// does not call it.
  virtual std::unique_ptr<CapturedGraph> capture(const std::function<void()>& /*queue_work*/) { return nullptr; }
  /// Opens a range in a profiler's timeline, as nvtxRangePush does. `end_range` closes it.
  virtual void begin_range(const char* /*name*/) {}
  virtual void end_range() {}
};

}  // namespace hpctrain::models
