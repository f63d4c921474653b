#pragma once

#include "models/frontends/pt2/tensor.hpp"

namespace hpctrain::models::pt2 {

/// A tensor as layers take it: activations of N,C and up to three more axes. Those are all of its other axes in their
/// order, with whatever shared the samples' axis, and the first few of them merged if there are too many.
class BatchView {
 public:
  BatchView(const Tensor& x, int channel_axis);

  /// Puts a layer's output in the order of the tensor. Its channels and unmerged axes may have changed their lengths.
  Tensor restore(Value y) const;
  /// Throws unless the last `count` axes are as they were, for a window to slide along.
  const Shape& with_spatial_axes(int count) const;

  Value value;
  Shape shape;

 private:
  Tensor x_;
  int parts_ = 1;  ///< into which the samples' axis was split
  std::vector<int> order_;
  Axes merged_;
};

}  // namespace hpctrain::models::pt2
