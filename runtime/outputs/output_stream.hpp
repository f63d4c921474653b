#pragma once

#include <array>
#include <vector>

#include "runtime/outputs/inference.hpp"
#include "runtime/train/batch_stream.hpp"

namespace hpctrain::outputs {

/// One of the engine's outputs of a pass on its way to the host.
class OutputCopy {
 public:
  OutputCopy(const ReadyModel& model, int64_t most_items, size_t output = 0);

  /// Queues the copy of the latest pass's first items.
  void start(int64_t items);
  bool has_arrived() { return copied_->query(); }
  /// They are valid until the next copy starts.
  std::span<const float> wait_for_values(Waiter& waiter);

 private:
  ReadyModel model_;
  size_t output_;
  int64_t elements_;  ///< of an item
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

  int64_t passes() const { return passes_; }
  /// It never runs ahead past the last item, since the weights may change before the first is asked for again.
  /// The block's samples are items, and it is valid until the next call.
  const OutputBlock& next();
  /// Takes the place of `next` for a whole round of the items.
  const OutputBlock& next_without_model();

 private:
  /// Cuts the items into passes, and after the last begins again.
  struct Cursor {
    IndexRange next();

    IndexRanges items;
    int64_t capacity = 1;
    size_t range = 0;
    int64_t taken = 0;  ///< of that range
  };
  /// A pass, from its launch until the next but one.
  struct Slot {
    std::vector<OutputCopy> copies;
    std::vector<std::byte> fields;
    OutputBlock block;
  };
  Slot& launch(bool runs_model);

  ReadyModel model_;
  Waiter& waiter_;
  Cursor cursor_;
  int64_t passes_ = 0;
  int64_t launched_ = 0, returned_ = 0;
  train::BatchStream batches_;
  BatchLayout layout_;  ///< of a batch without its input
  std::array<Slot, 2> slots_;
};

}  // namespace hpctrain::outputs
