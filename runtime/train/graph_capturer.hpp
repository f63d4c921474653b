#pragma once

#include <functional>
#include <memory>

#include "models/backends/device.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain::train {

/// Captures a CUDA graph on all ranks or on none. All ranks make the same calls, with nothing in flight.
class GraphCapturer {
 public:
  /// Whether the captured work includes all-reduces.
  enum class AllReduces { none, some };

  GraphCapturer(models::Device& device, cluster::MpiGroup& ranks) : device_(device), ranks_(ranks) {}

  /// If any rank fails, all get null, and there is one warning. But a rank that fails before it has queued every
  /// all-reduce aborts the job: NCCL promises nothing once some ranks have captured a collective that others have not.
  std::unique_ptr<models::CapturedGraph> capture(AllReduces all_reduces, const std::function<void()>& queue_work);

 private:
  [[noreturn]] void abort_job(const Error& fault);
  bool all_succeeded(const std::string& problem);

  models::Device& device_;
  cluster::MpiGroup& ranks_;
};

}  // namespace hpctrain::train
