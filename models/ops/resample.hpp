#pragma once

#include <span>
#include <vector>

#include "models/ir/op.hpp"

// A fixed sparse linear map along one axis. Resizing, adaptive pooling, indexing, rolling and most padding are such
// maps, and the gradient of one is its transpose, so they share one kernel that needs no atomics.

namespace hpctrain::models {

/// A sparse matrix in compressed rows. Each row is an index of the result.
struct Taps {
  struct Tap {
    int32_t source;
    float weight;
  };

  int64_t rows() const { return std::ssize(starts) - 1; }
  std::span<const Tap> row(int64_t index) const {
    return std::span(taps).subspan(starts[index], starts[index + 1] - starts[index]);
  }
  /// These two build it, row by row. They throw a TypeError for a source that is not there, or a huge table.
  void add(int64_t source, double weight);
  void end_row();
  Taps transposed() const;

  int64_t sources = 0;
  std::vector<int32_t> starts{0};
  std::vector<Tap> taps;
};

/// y[o][j][i] = the sum over row j's taps, in their order, of weight * x[o][source][i].
struct Resample {
  AroundAxis around;
  int64_t sources = 0, rows = 0, taps = 0;
  Buffer x;
  Buffer table;  ///< Taps::starts, and then Taps::taps
  Buffer y;
  Element element = Element::activation;  ///< or float32

  Operands operands(const PassSize& pass) const {
    const int64_t others = (around.outer * around.inner).length(pass);
    return {reads("input", x, others * sources, element),
            reads("table of taps", table, rows + 1 + 2 * taps, Element::int32),
            writes("result", y, others * rows, element)};
  }
  Cost cost(const PassSize& pass) const {
    const double others = (around.outer * around.inner).length(pass);
    return {2 * others * taps, others * (sources + rows) * size_of(element, pass.precision)};
  }
};

namespace ops {

/// Inputs: x, the table, and that of the transpose.
struct ResampleOp final : Op {
  ResampleOp(int along, std::shared_ptr<const Taps> map) : axis(along), taps(std::move(map)) {}

  std::string name() const override { return "resample"; }
  Types infer_types(const Types& inputs) const override;
  void gradient(Backward& backward) const override;
  void lower(Lowering& out) const override;

  std::optional<Layout> input_layout(const Types& /*inputs*/, size_t /*index*/) const override { return {}; }
  Layout output_layout(const Types& inputs, const Type& /*output*/) const override { return inputs[0].layout; }

  int axis;
  std::shared_ptr<const Taps> taps;
  bool is_transposed = false;
};

Value resample(Graph& graph, Value x, int axis, Taps taps);

}  // namespace ops
}  // namespace hpctrain::models
