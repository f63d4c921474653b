#pragma once

#include "models/ops/registry.hpp"
#include "tests/models/operators/values.hpp"

/// The steps in plain float64, from PyTorch's definitions. They share no code with the back ends.
namespace hpctrain::models::test::reference {

/// The convolution that does the same work.
ConvGeometry as_conv(const LinearGeometry& geometry);
inline ConvGeometry as_conv(const ConvGeometry& geometry) { return geometry; }

Values conv(const ConvGeometry& geometry, const Values& x, const Values& weights);
Values conv_dx(const ConvGeometry& geometry, const Values& dy, const Values& weights);
Values conv_dweights(const ConvGeometry& geometry, const Values& x, const Values& dy);

struct Pooled {
  Values y, choices;
};
Pooled max_pool(const PoolGeometry& geometry, const Values& x);
Values max_pool_dx(const PoolGeometry& geometry, const Values& dy, const Values& choices);

Values sum_windows(const PoolGeometry& geometry, double factor, const Values& x);
Values spread_windows(const PoolGeometry& geometry, double factor, const Values& dy);

Values global_avg_pool(const Shape& input, const Values& x);
Values global_avg_pool_dx(const Shape& input, const Values& dy);

}  // namespace hpctrain::models::test::reference
