#include "models/cpu/pointwise_smooth.hpp"

#include "models/cpu/vectors.hpp"

namespace hpctrain::cpu {
namespace {

template <typename Formula>
void transform_row(Activation kind, float* row, int64_t width, const Formula& formula) {
  visit_activation(kind, [&]<Activation constant>(ActivationConstant<constant> visited) {
    if constexpr (is_smooth(constant)) {
      vectorised([=] {
        for (int64_t i = 0; i < width; ++i) row[i] = formula(visited, row[i]);
      });
    }
  });
}

}  // namespace

[[gnu::noinline]] void activate_smoothly(Activation kind, float* row, int64_t width) {
  transform_row(kind, row, width, [](auto constant, float z) { return activate<decltype(constant)::value>(z, 0); });
}

[[gnu::noinline]] void differentiate_smoothly(Activation kind, float* row, int64_t width) {
  transform_row(kind, row, width,
                [](auto constant, float z) { return activation_gradient<decltype(constant)::value>(z, 1, 0); });
}

}  // namespace hpctrain::cpu
