#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/placement/facts.hpp"
#include "runtime/placement/job_placement.hpp"

namespace hpctrain::placement {

/// The driver's management library, if the host has it. It ignores CUDA_VISIBLE_DEVICES and makes no CUDA context.
class Nvml {
 public:
  Nvml();
  ~Nvml();

  /// Fills in the cards and NVML's state. A card that it cannot read is listed with its fault.
  void describe(Machine& machine) const;
  std::optional<GpuUsage> usage(const std::string& uuid) const;

 private:
  class Library;
  std::unique_ptr<Library> library_;
};

}  // namespace hpctrain::placement
