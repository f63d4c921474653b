#pragma once

#include <cstddef>
#include <span>

namespace hpctrain::collectives {

/// All-reduces (sums) arrays in device memory, in place, while the device goes on computing. All ranks make the same
/// calls in the same order. All-reduces may be part of a Device::capture, with their `join`, if all ranks capture them
/// together and replay them together.
class Collective {
 public:
  virtual ~Collective() = default;

  /// Starts an all-reduce, which reads `values` once the work queued on the device so far has written them.
  virtual void start_all_reduce(std::span<float> values) = 0;
  virtual void start_all_reduce(std::span<double> values) = 0;
  /// On GPUs this all-reduce rounds the values to bf16 and reduces them in `rounded`, which has room for them. All
  /// all-reduces may share that buffer. Both are aligned to 16 bytes, and the count is a multiple of 8.
  virtual void start_rounded_all_reduce(std::span<float> values, std::byte* /*rounded*/) { start_all_reduce(values); }
  /// Makes progress on the all-reduces, and throws if one has failed. It never blocks.
  virtual void poll() = 0;
  /// Makes the work that is queued from now on wait for every all-reduce that has been started.
  virtual void join() = 0;
};

}  // namespace hpctrain::collectives
