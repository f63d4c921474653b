#pragma once

#include <functional>
#include <vector>

#include "models/backends/device.hpp"

namespace hpctrain::models {

/// Buffers on a device, and steps that run on them outside any plan. Each call waits for its work.
class Scratchpad {
 public:
  Scratchpad(Device& device, Waiter& waiter) : device_(device), waiter_(waiter) {}

  /// The buffer is not initialised.
  Buffer add(size_t bytes);
  /// `fill` writes the buffer's contents on the host.
  Buffer add(size_t bytes, const std::function<void(std::byte*)>& fill);

  /// Runs the step at the largest of the options' sizes of pass.
  void run(const Step& step, const OperatorOptions& options);
  /// The copy lasts until the next `run` or `read`. Reading the same buffer again copies nothing.
  const std::byte* read(Buffer buffer);

 private:
  void wait();

  Device& device_;
  Waiter& waiter_;
  std::vector<Memory> memory_;
  std::vector<size_t> sizes_;
  Addresses addresses_;
  Memory copy_;
  Buffer copied_;
};

}  // namespace hpctrain::models
