#pragma once

#include <vector>

#include "models/backends/formulas/pointwise.hpp"

// Max-pooling and its gradient, by themselves or within a Pointwise. The arrays hold activations of the precision.

namespace hpctrain::models::cpu {

class MaxPool {
 public:
  MaxPool(const PoolGeometry& geometry, Precision precision);

  /// Each window picks its largest x, or its largest x * weight if there are weights. `choices` may be null.
  void pick(int64_t samples, const void* x, const float* weight, void* y, PoolChoice* choices) const;

  /// With a `fit`, the gradient goes on through its norm.
  void backward(int64_t samples, const void* dy, const PoolChoice* choices, const NormFit& fit, void* dx) const;

 private:
  PoolGeometry geometry_;
  Precision precision_;
  std::vector<int64_t> whole_window_;  ///< the offsets of its positions from the first
};

}  // namespace hpctrain::models::cpu
