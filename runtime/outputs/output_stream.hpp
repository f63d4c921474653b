#pragma once

#include <array>
#include <vector>

#include "runtime/outputs/inference.hpp"
#include "runtime/train/batch_stream.hpp"

namespace hpctrain::outputs {

/// The engine's output of a pass on its way to the host.
class OutputCopy {
 public:
  OutputCopy(const ReadyModel& model, int64_t most_items);

  /// Queues the copy of the latest pass's first items.
  void start(int64_t items);
  bool has_arrived() { return copied_->query(); }
  /// They are valid until the next copy starts.
  std::span<const float> wait_for_values(Waiter& waiter);

 private:
  ReadyModel model_;
  size_t value_bytes_;
  size_t count_ = 0;
  Memory memory_;
  std::unique_ptr<models::Event> copied_;
  std::vector<float> widened_;
};

/// Runs items through the model in order, again and again. The device works on one pass while the host has the last.
class OutputStream {
 public:
  /// Without a `sampler` the items are the dataset's samples.
  OutputStream(const data::Dataset& dataset, const data::Sampler* sampler, const IndexRanges& items,
               const ReadyModel& model, Waiter& waiter);
  /// It waits for the pass that the device has, which uses its memory.
  ~OutputStream();

  struct Outputs {
    IndexRange items;
    std::span<const float> values;  ///< each item's in D,H,W,C order, valid until the next call
  };
  int64_t passes() const { return passes_; }
  /// It never runs ahead past the last item, since the weights may change before the first is asked for again.
  Outputs next();

 private:
  /// Cuts the items into passes, and after the last begins again.
  struct Cursor {
    IndexRange next();

    IndexRanges items;
    int64_t capacity = 1;
    size_t range = 0;
    int64_t taken = 0;  ///< of that range
  };
  void launch();

  ReadyModel model_;
  Waiter& waiter_;
  Cursor cursor_;
  int64_t passes_ = 0;
  int64_t launched_ = 0, returned_ = 0;
  train::BatchStream batches_;
  std::array<OutputCopy, 2> copies_;
  std::array<IndexRange, 2> in_flight_;
};

}  // namespace hpctrain::outputs
