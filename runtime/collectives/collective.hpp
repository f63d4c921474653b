#pragma once

#include <span>

namespace hpctrain {

/// Sums arrays in device memory over the ranks, in place, while the device goes on computing.
/// All ranks make the same calls in the same order.
class Collective {
 public:
  virtual ~Collective() = default;

  /// Starts a sum, which reads `values` once the work queued on the device so far has written them.
  virtual void start_sum(std::span<float> values) = 0;
  virtual void start_sum(std::span<double> values) = 0;
  /// Keeps the sums moving and throws if one has failed. Never blocks.
  virtual void poll() = 0;
  /// Makes the work that is queued from now on see the results of all sums started.
  virtual void join() = 0;
};

}  // namespace hpctrain
