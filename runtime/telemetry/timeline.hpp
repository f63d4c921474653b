#pragma once

#include <memory>

#include "models/backends/cuda/device/cuda_device.hpp"
#include "runtime/cluster/clock.hpp"

namespace hpctrain::telemetry {

/// Divides a device's time among accounts, without making the host wait for it.
class Timeline {
 public:
  virtual ~Timeline() = default;
  /// Adds to `account` the time from the last mark until the work queued so far has finished, at the latest in
  /// `settle`.
  virtual void mark(cluster::Seconds& account) = 0;
  /// Completes the accounts, once the device has passed all the marks.
  virtual void settle() = 0;
};

/// For a device that works as it is asked. Like the next, it starts with a mark.
std::unique_ptr<Timeline> make_host_timeline();
std::unique_ptr<Timeline> make_gpu_timeline(const models::cuda::CudaDevice& device);

}  // namespace hpctrain::telemetry
