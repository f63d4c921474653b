#pragma once

#include "core/error.hpp"

// The faults that a configuration brings on itself. They end a run, but not a sweep.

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
