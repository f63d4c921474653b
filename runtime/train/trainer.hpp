#pragma once

#include <exception>
#include <memory>
#include <optional>

#include "io/output/output_folder.hpp"
#include "runtime/cluster/mpi_group.hpp"
#include "runtime/train/hardware.hpp"
#include "runtime/train/health.hpp"
#include "runtime/train/reporter.hpp"
#include "runtime/train/setup.hpp"
#include "runtime/train/stepper.hpp"

namespace hpctrain {

/// The training loop. All ranks run it together, and take every decision from the same sums at the same step.
class Trainer {
 public:
  /// `started` is when the process started.
  Trainer(const Settings& settings, Setup& setup, Hardware& hardware, MpiGroup& ranks, Clock::time_point started);

  /// Trains to the last step, validating after each epoch.
  void run();

 private:
  void launch_step();
  void collect_step();
  void collect_all();
  void validate();
  void survey();
  /// Throws on every rank if any could not do its share.
  void refuse_failure(const Outcome& outcome);
  /// Lets the steps in flight end, as they change nothing after a fault, so that no rank is left in a sum.
  void drain();
  /// A fault in writing is rank 0's alone, so it becomes a vote.
  template <typename Action>
  void report(Action action) {
    try {
      if (reporter_) action(*reporter_);
    } catch (const Error&) {
      stepper_.fail(std::current_exception());
    }
  }
  double learning_rate_of(int64_t step) const;

  const Settings& settings_;
  Workload workload_;
  MpiGroup& ranks_;
  Clock::time_point started_;
  int64_t steps_per_epoch_;
  int64_t last_step_;
  int64_t launched_ = 0;
  int64_t finished_ = 0;
  std::unique_ptr<Feeder> feeder_;
  BatchStream training_batches_;
  std::optional<BatchStream> validation_batches_;
  Stepper stepper_;
  Health health_;
  std::optional<Reporter> reporter_;
};

}  // namespace hpctrain
