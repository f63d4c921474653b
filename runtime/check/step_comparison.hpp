#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "models/backends/device.hpp"
#include "models/plan/plan.hpp"
#include "models/plan/task.hpp"
#include "runtime/cluster/clock.hpp"
#include "runtime/cluster/monitor.hpp"

namespace hpctrain::check {

/// All that one training step starts from, on the host.
struct TrialStep {
  models::Task task;  ///< in fp32
  bool deterministic = true;
  int64_t micro_batch = 1;
  int64_t samples = 0;
  std::vector<float> model;  ///< as StateLayout::model
  std::vector<std::byte> inputs, targets;
  std::vector<std::vector<std::byte>> fields;  ///< of the task
};

/// What comparing a step asks of the host.
struct ComparisonCost {
  cluster::Seconds time{};  ///< a cautious estimate
  size_t bytes = 0;
};

ComparisonCost estimate_comparison(const models::Task& task, const models::Plan& plan, int64_t samples,
                                   int64_t micro_batch, int threads);

struct ComparisonResult {
  enum class Kind { agrees, differs, left_out };

  Kind kind = Kind::agrees;
  /// Completes "the GPU disagrees with the CPU", or "left out comparing the GPU with the CPU".
  std::string detail;
  cluster::Seconds cpu_time{};
};

/// Runs the step on `gpu`, and each of its operators again on `cpu` from the very inputs that the GPU had. So rounding
/// errors do not grow from layer to layer, and a fault shows at the layer where it starts. It takes fewer samples if
/// the GPU has no room for all, and gives up once the CPU has worked for `time_allowed`. It involves no other rank.
ComparisonResult compare_step(const TrialStep& step, models::Device& gpu, models::Device& cpu,
                              cluster::Monitor& monitor, cluster::Seconds time_allowed);

/// Copies from a device, a piece at a time so that little memory is pinned, and waits.
class Downloader {
 public:
  Downloader(models::Device& device, Waiter& waiter)
      : device_(device), waiter_(waiter), staging_(device.allocate_host(piece_bytes)), event_(device.make_event()) {}

  void copy(std::byte* to, const std::byte* from, size_t bytes);

 private:
  static constexpr size_t piece_bytes = size_t{4} << 20;

  models::Device& device_;
  Waiter& waiter_;
  Memory staging_;
  std::unique_ptr<models::Event> event_;
};

}  // namespace hpctrain::check
