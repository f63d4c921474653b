#pragma once

#include "core/error.hpp"

// A configuration causes these faults itself. They end a run, but not a sweep.

namespace hpctrain::train {

/// All ranks throw it together.
class Divergence : public Error {
 public:
  using Error::Error;
};

/// The model does not fit the data, the device or the weights of `model.init`.
class DoesNotFit : public Error {
 public:
  explicit DoesNotFit(const Error& fault) : Error(fault) {}
};

}  // namespace hpctrain::train
