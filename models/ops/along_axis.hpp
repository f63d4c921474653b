#pragma once

#include "models/ir/op.hpp"

namespace hpctrain::models::ops {

/// The base of an op that works along one axis. It has that axis laid out innermost, so its kernel sees plain rows.
template <typename Base>
struct AlongAxis : Base {
  explicit AlongAxis(int along) : axis(along) {}

  std::optional<Layout> input_layout(const Types& inputs, size_t index) const final {
    return output_layout(inputs, inputs[index]);
  }
  Layout output_layout(const Types& /*inputs*/, const Type& output) const final {
    return axis < std::ssize(output.axes) ? with_innermost(output.axes.size(), axis) : row_major(output.axes.size());
  }

  /// Gives `x` back, unless the kernel cannot take it.
  const Type& checked(const Type& x) const {
    const bool has_axis = axis < std::ssize(x.axes) && x.axes[axis].per == Axis::Per::fixed;
    if (has_axis && x.element == Element::activation && x.flat().per == Axis::Per::sample) return x;
    throw TypeError("cannot work along axis " + std::to_string(axis) + " of " + to_string(x.axes),
                    "Choose an axis of activations other than that of the samples.");
  }
  /// Of the first input: the length of the axis, and how many such rows one sample has.
  int64_t columns(const Lowering& out) const { return out.input_type(0).axes[axis].size; }
  int64_t rows(const Lowering& out) const { return out.input_type(0).flat().size / columns(out); }

  int axis;
};

}  // namespace hpctrain::models::ops
