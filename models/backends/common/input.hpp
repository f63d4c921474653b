#pragma once

#include <type_traits>

#include "core/host_device.hpp"
#include "models/ops/load_input.hpp"

// These are the parts of LoadInput before and after its function, such as log1p, which each back end computes itself.

namespace hpctrain::models {

/// Returns a float if that holds every stored value, and else a double.
template <typename Stored>
HPCTRAIN_HOST_DEVICE auto scale_input(Stored stored, double scale) {
  using Real = std::conditional_t<sizeof(Stored) <= 2 || std::is_same_v<Stored, float>, float, double>;
  return static_cast<Real>(stored) * static_cast<Real>(scale);
}

template <typename Real, typename Channel>
HPCTRAIN_HOST_DEVICE float normalise_input(Real value, const Channel& channel) {
  return static_cast<float>((value - static_cast<Real>(channel.mean)) * static_cast<Real>(channel.inverse_std));
}

}  // namespace hpctrain::models
