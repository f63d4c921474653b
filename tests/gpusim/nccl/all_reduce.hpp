#pragma once

#include <nccl.h>

#include "tests/gpusim/nccl/exchange.hpp"

namespace gpusim {

/// An all-reduce, which adds in rank order unless an NVSwitch does it. It runs in two steps, between which the stream
/// waits.
struct AllReduce {
  const void* send;
  void* receive;
  std::size_t count;
  ncclDataType_t type;
  bool wrong = false;          ///< An injected fault: one bit of the sum is flipped.
  std::uint64_t captured = 0;  ///< Its place among the communicator's captured calls, from 1, if it is one.

  /// It is a violation if the type is not modelled.
  std::size_t bytes() const;

  /// Publishes the input, and poisons the output.
  void start(Exchange& exchange, std::uint64_t number) const;

  /// Writes the sum. It is a violation if the ranks disagree, or if either buffer has changed since `start`.
  void finish(Exchange& exchange, std::uint64_t number) const;
};

}  // namespace gpusim
