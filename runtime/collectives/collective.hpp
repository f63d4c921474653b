#pragma once

#include <cstddef>
#include <span>

namespace hpctrain::collectives {

/// Sums arrays in device memory over the ranks, in place, while the device goes on computing.
/// All ranks make the same calls in the same order. Sums may be part of a Device::record, with their `join`, if all
/// ranks record them together and replay them together.
class Collective {
 public:
  virtual ~Collective() = default;

  /// Starts a sum, which reads `values` once the work queued on the device so far has written them.
  virtual void start_all_reduce(std::span<float> values) = 0;
  virtual void start_all_reduce(std::span<double> values) = 0;
  /// Likewise, but on GPUs the values are rounded to bf16 and summed as such in `rounded`, which has room for them.
  /// All sums may share it. Both are aligned to 16 bytes, and the count is a multiple of 8.
  virtual void start_rounded_all_reduce(std::span<float> values, std::byte* /*rounded*/) { start_all_reduce(values); }
  /// Keeps the sums moving and throws if one has failed. Never blocks.
  virtual void poll() = 0;
  /// Makes the work that is queued from now on see the results of all sums started.
  virtual void join() = 0;
};

}  // namespace hpctrain::collectives
