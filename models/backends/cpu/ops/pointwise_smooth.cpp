#include "models/backends/cpu/ops/pointwise_smooth.hpp"

#include "models/backends/cpu/device/vectors.hpp"

namespace hpctrain::models::cpu {
namespace {

template <typename Function>
void transform_row(Activation kind, float* row, int64_t width, const Function& function) {
  visit_smooth(kind, [&](auto formula) {
    vectorised([=] {
      for (int64_t i = 0; i < width; ++i) row[i] = function(formula, row[i]);
    });
  });
}

}  // namespace

[[gnu::noinline]] void activate_smoothly(Activation kind, float* row, int64_t width) {
  transform_row(kind, row, width, [](auto formula, float z) { return decltype(formula)::value({z}); });
}

[[gnu::noinline]] void differentiate_smoothly(Activation kind, float* row, int64_t width) {
  transform_row(kind, row, width, [](auto formula, float z) { return decltype(formula)::derivative({z}); });
}

}  // namespace hpctrain::models::cpu
