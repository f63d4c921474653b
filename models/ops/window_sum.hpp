#pragma once

#include <utility>

#include "models/ops/max_pool.hpp"

// Average pooling and nearest-neighbour upsampling, each of which is the other's gradient but for a factor.

namespace hpctrain::models {

/// y = factor * the sum of x over each window.
struct SumWindows {
  PoolGeometry geometry;
  float factor = 1;
  Buffer x, y;

  Operands operands(const PassSize& pass) const {
    return maps(pass, x, geometry.input.elements(), y, geometry.output.elements());
  }
  Cost cost(const PassSize& pass) const { return pool_cost(geometry, pass); }
};

/// Its transpose: dx = factor * the sum of dy over the windows that cover each position.
struct SpreadWindows {
  PoolGeometry geometry;
  float factor = 1;
  Buffer dy, dx;

  Operands operands(const PassSize& pass) const {
    return maps(pass, dy, geometry.output.elements(), dx, geometry.input.elements());
  }
  Cost cost(const PassSize& pass) const { return pool_cost(geometry, pass); }
};

namespace ops {

struct WindowSumOp final : Op {
  WindowSumOp(std::string name, const PoolGeometry& pool, float scale, bool transposes)
      : label(std::move(name)), geometry(pool), factor(scale), transposed(transposes) {}

  std::string name() const override { return label; }
  Types infer_types(const Types& inputs) const override {
    if (transposed) return {map_samples(inputs[0], geometry.output, geometry.input)};
    return {map_samples(inputs[0], geometry.input, geometry.output)};
  }
  void gradient(Backward& backward) const override {
    backward.set_gradient(0, backward.graph().add(WindowSumOp(label, geometry, factor, !transposed), {backward.dy()}));
  }
  void lower(Lowering& out) const override {
    if (transposed) return out.emit(SpreadWindows{geometry, factor, out.input(0), out.output(0)});
    out.emit(SumWindows{geometry, factor, out.input(0), out.output(0)});
  }

  std::string label;
  PoolGeometry geometry;
  float factor;
  bool transposed;
};

struct AvgPool {
  static constexpr const char* name = "avgpool";

  static Value define(LayerSpec& layer) {
    const PoolGeometry pool = read_pool(layer);
    return layer.graph().add(WindowSumOp(name, pool, 1.0F / pool.window.kernel.volume(), false), {layer.input()});
  }
};

struct Upsample {
  static constexpr const char* name = "upsample";

  static Value define(LayerSpec& layer) {
    const Shape input = layer.spatial_input_shape();
    const Extent factors = layer.size_number("factor", input.rank);
    const SlidingWindow window{.kernel = factors, .stride = factors};
    refuse_huge_pool(window);
    Shape output = input;
    for (int axis = 0; axis < 3; ++axis) output.extent[axis] *= factors[axis];
    return layer.graph().add(WindowSumOp(name, {output, input, window}, 1, true), {layer.input()});
  }
};

}  // namespace ops
}  // namespace hpctrain::models
