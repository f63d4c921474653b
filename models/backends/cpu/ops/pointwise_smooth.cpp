#include "models/backends/cpu/ops/pointwise_smooth.hpp"

#include "models/backends/cpu/device/vectors.hpp"

namespace hpctrain::models::cpu {
namespace {

template <typename Formula>
void transform_row(Activation kind, float* row, int64_t width, const Formula& formula) {
  visit_smooth(kind, [&](auto constant) {
    vectorised([=] {
      for (int64_t i = 0; i < width; ++i) row[i] = formula(constant, row[i]);
    });
  });
}

}  // namespace

[[gnu::noinline]] void activate_smoothly(Activation kind, float* row, int64_t width) {
  transform_row(kind, row, width, [](auto constant, float z) { return smooth_value<decltype(constant)::value>(z); });
}

[[gnu::noinline]] void differentiate_smoothly(Activation kind, float* row, int64_t width) {
  transform_row(kind, row, width,
                [](auto constant, float z) { return smooth_derivative<decltype(constant)::value>(z); });
}

}  // namespace hpctrain::models::cpu
