#pragma once

#include <cmath>
#include <type_traits>

#include "core/host_device.hpp"
#include "models/plan/steps.hpp"

namespace hpctrain {

/// See LoadInput.
template <typename Stored>
HPCTRAIN_HOST_DEVICE float normalise_input(Stored stored, double scale, InputFunction function,
                                           const InputChannel& channel) {
  using Real = std::conditional_t<sizeof(Stored) <= 2 || std::is_same_v<Stored, float>, float, double>;
  Real value = static_cast<Real>(stored) * static_cast<Real>(scale);
  if (function == InputFunction::log1p) value = std::log1p(value);
  return static_cast<float>((value - static_cast<Real>(channel.mean)) * static_cast<Real>(channel.inverse_std));
}

}  // namespace hpctrain
