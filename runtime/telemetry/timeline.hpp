#pragma once

#include <memory>

#include "models/backends/cuda/device/cuda_device.hpp"
#include "runtime/cluster/clock.hpp"

namespace hpctrain::telemetry {

/// Attributes a device's time to named totals, without making the host wait for the device.
class Timeline {
 public:
  virtual ~Timeline() = default;
  /// Adds to `account` the time from the last mark to the end of the work queued so far. The addition may be put off
  /// until `settle`.
  virtual void mark(cluster::Seconds& account) = 0;
  /// Completes the accounts, once the device has passed all the marks.
  virtual void settle() = 0;
};

/// This one is for a device that runs synchronously. Both kinds start with a mark.
std::unique_ptr<Timeline> make_host_timeline();
std::unique_ptr<Timeline> make_gpu_timeline(const models::cuda::CudaDevice& device);

}  // namespace hpctrain::telemetry
