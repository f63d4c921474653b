#pragma once

#include <vector>

#include "models/backends/common/norm_act.hpp"

// Max-pooling and its gradient, by themselves or fused into a NormAct. The arrays have the precision's type.

namespace hpctrain::models::cpu {

class MaxPool {
 public:
  MaxPool(const PoolGeometry& geometry, Precision precision);

  /// Each window takes its largest x or, with weights, the x with the largest x * weight. `choices` gets the argmax for
  /// the backward step, and may be null.
  void forward(int64_t samples, const void* x, const float* weight, void* y, PoolChoice* choices) const;

  /// If `norm_terms` has an x, the gradient also goes back through the norm that came before the pool.
  void backward(int64_t samples, const void* dy, const PoolChoice* choices, const NormBackward& norm_terms,
                void* dx) const;

 private:
  PoolGeometry geometry_;
  Precision precision_;
  std::vector<int64_t> whole_window_;  ///< the offsets of its positions from the first
};

}  // namespace hpctrain::models::cpu
