#pragma once

#include "models/backends/device.hpp"

namespace hpctrain::telemetry {

/// Marks a range of host code in a profiler's timeline, as an NVTX range does.
class NamedRange {
 public:
  NamedRange(models::Device& device, const char* name) : device_(device) { device.begin_range(name); }
  NamedRange(const NamedRange&) = delete;
  NamedRange& operator=(const NamedRange&) = delete;
  ~NamedRange() { device_.end_range(); }

 private:
  models::Device& device_;
};

}  // namespace hpctrain::telemetry
