#pragma once

#include <utility>

#include "models/ir/op.hpp"
#include "models/ops/views.hpp"

namespace hpctrain::models {

/// In elements. One of `row` and `column` is 1, and the other is at least the length of the lines that lie along that.
struct MatrixStrides {
  int64_t matrix, row, column;
};

/// y = factor * a b for each matrix of a batch, where y is T[matrices][rows][columns].
struct MatMul {
  /// Its axes are the matrices, their rows and their columns, of which the first is not innermost.
  struct Factor {
    Buffer buffer;
    Type type;

    MatrixStrides strides(const PassSize& pass) const {
      const auto stride = [&](int axis) { return AroundAxis(type, axis).inner.length(pass); };
      const int64_t rows = type.axes[1].size, columns = type.axes[2].size;
      // The stride along an axis of length 1 is never used, and so can be what BLAS wants.
      if (columns == 1) return {stride(0), rows == 1 ? 1 : stride(1), 1};
      return {stride(0), rows > 1 ? stride(1) : stride(2) == 1 ? columns : 1, stride(2)};
    }
  };

  float factor = 1;
  Factor a, b;
  Buffer y;

  int64_t matrices(const PassSize& pass) const { return a.type.axes[0].length(pass); }
  int64_t rows() const { return a.type.axes[1].size; }
  int64_t depth() const { return a.type.axes[2].size; }
  int64_t columns() const { return b.type.axes[2].size; }

  Operands operands(const PassSize& pass) const {
    return {reads("first factor", a.buffer, matrices(pass) * rows() * depth()),
            reads("second factor", b.buffer, matrices(pass) * depth() * columns()),
            writes("result", y, matrices(pass) * rows() * columns())};
  }
  Cost cost(const PassSize& pass) const {
    const double count = matrices(pass), elements = (rows() + columns()) * depth() + rows() * columns();
    return {2 * count * rows() * depth() * columns(), count * elements * size_of(Element::activation, pass.precision)};
  }
};

namespace ops {

/// Inputs: two batches of matrices of activations. The second is B x K x N, or if it is transposed B x N x K.
struct MatMulOp final : Op {
  MatMulOp(const Axes& a, const Axes& b, float scale, bool transposes)
      : factor(scale),
        transposes_second(transposes),
        flops(2.0 * a.at(0).size * a.at(1).size * b.at(1).size * b.at(2).size) {}

  static Value add_to(Graph& graph, Value a, Value b, float factor = 1, bool transposes_second = false) {
    return graph.add(MatMulOp(graph.type(a).axes, graph.type(b).axes, factor, transposes_second), {a, b});
  }

  std::string name() const override { return "matmul"; }
  double gemm_flops() const override { return flops; }

  Types infer_types(const Types& inputs) const override {
    const Axes &a = inputs[0].axes, &b = inputs[1].axes;
    const auto is_matrices = [](const Type& type) {
      return type.element == Element::activation && type.axes.size() == 3 &&
             (type.axes[1] * type.axes[2]).per == Axis::Per::fixed;
    };
    if (is_matrices(inputs[0]) && is_matrices(inputs[1]) && a[0] == b[0] && a[2] == b[transposes_second ? 2 : 1])
      return {{Element::activation, {a[0], a[1], b[transposes_second ? 1 : 2]}}};
    throw TypeError("cannot multiply " + to_string(a) + " by " + to_string(b), "");
  }

  void gradient(Backward& backward) const override {
    Graph& graph = backward.graph();
    const Value a = backward.input(0), b = backward.input(1), dy = backward.dy();
    if (backward.needs_gradient(0)) backward.set_gradient(0, add_to(graph, dy, b, factor, !transposes_second));
    if (!backward.needs_gradient(1)) return;
    const Value transposed = graph.add(PermuteOp({0, 2, 1}), {transposes_second ? dy : a});
    backward.set_gradient(1, add_to(graph, transposed, transposes_second ? a : dy, factor));
  }

  void lower(Lowering& out) const override {
    Type b = out.input_type(1);
    if (transposes_second) {
      std::swap(b.axes[1], b.axes[2]);
      b.layout = PermuteOp({0, 2, 1}).renumbered(b.layout);
    }
    out.emit(MatMul{factor, {out.input(0), out.input_type(0)}, {out.input(1), b}, out.output(0)});
  }

  /// BLAS takes any strides, as long as the rows or the columns are dense.
  std::optional<Layout> input_layout(const Types& inputs, size_t index) const override {
    const Type& type = inputs[index];
    const bool is_innermost = type.axes[0] != Axis{} && AroundAxis(type, 0).inner == Axis{};
    return is_innermost ? std::optional(row_major(3)) : std::nullopt;
  }
  Layout output_layout(const Types& /*inputs*/, const Type& /*output*/) const override { return row_major(3); }

  float factor;
  bool transposes_second;
  double flops;
};

}  // namespace ops
}  // namespace hpctrain::models
