#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/ranges.hpp"
#include "core/roi.hpp"
#include "io/data/dataset.hpp"
#include "models/engine.hpp"

namespace hpctrain::outputs {

/// Consecutive whole samples, or a region of one, in host memory and in D,H,W,C order.
struct OutputBlock {
  /// The shape that a field or an output of one item has here.
  Shape shape_of(Shape item) const {
    if (region) item.extent = region->size;
    return item;
  }

  int64_t first_sample = 0;
  std::optional<Roi> region;
  std::vector<const float*> outputs;  ///< as in Program::outputs
  HostBatch fields;                   ///< all that the dataset has but the input
};

/// Takes the model's outputs on the main thread.
class OutputSink {
 public:
  virtual ~OutputSink() = default;
  virtual void take(const OutputBlock& block) = 0;
  /// All of this rank's units below that number have been taken.
  virtual void finish(int64_t /*units*/) {}
};

/// A model on this rank's device, compiled for inference in passes of `capacity`.
struct ReadyModel {
  const models::Task& task;
  models::Engine& engine;
  models::Device& device;
  models::Feeder& feeder;
  int64_t capacity;
};

/// Brings a model's output for one rank's part of a Dataset to the host. The work is numbered in units: samples, or
/// with patches the slabs of a data::Tiling. Every pass is full, so an output's bits do not depend on its neighbours.
class Inference {
 public:
  virtual ~Inference() = default;

  /// Of all ranks.
  virtual int64_t units() const = 0;
  /// Takes on this rank's share of the units that are left, and returns that. It comes once, before the calls below.
  virtual IndexRanges take_share(const IndexRanges& left, RankGroup& ranks, Waiter& waiter) = 0;
  /// The passes of that share.
  virtual int64_t passes() const = 0;
  /// Gives the sink what the next pass completes. The call after the last begins again. Throws what reading threw.
  virtual void run_pass(OutputSink& sink) = 0;
  // These two go likewise through blocks without outputs, of which the ranks have each target once between them.
  virtual int64_t readings() = 0;
  virtual void read_fields(OutputSink& sink) = 0;
};

/// The arguments must outlive the result.
std::unique_ptr<Inference> make_inference(const data::Dataset& dataset, const ReadyModel& model);

}  // namespace hpctrain::outputs
