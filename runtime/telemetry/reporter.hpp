#pragma once

#include <cstdint>
#include <filesystem>

#include "io/config/settings.hpp"
#include "io/output/metrics_log.hpp"
#include "runtime/placement/job_placement.hpp"
#include "runtime/train/stepper.hpp"

namespace hpctrain::telemetry {

/// The steps that a run will take.
struct RunLength {
  int64_t steps = 0;
  int64_t epochs = 0;
};

/// Reports a run's progress: in metrics.jsonl and tensorboard/, in the log, and in a bar on a terminal. Only rank 0 has
/// one.
class Reporter {
 public:
  Reporter(const std::filesystem::path& metrics, const config::Interval& log_every, const RunLength& length,
           const std::vector<placement::RankPlacement>& rank_placements, bool has_terminal);
  Reporter(const Reporter&) = delete;
  Reporter& operator=(const Reporter&) = delete;
  ~Reporter();

  /// It must be called for every step, in order.
  void step(const output::StepRecord& record, int64_t samples, const train::TimeSplit& time);
  /// Logs the latest step, unless it has been logged.
  void log_latest_step();
  /// It is called after an epoch's last step.
  void epoch(int64_t number);
  /// `usages` are by rank.
  void gpus(int64_t step, const std::vector<std::optional<placement::GpuUsage>>& usages);
  void validation(const output::ValidationRecord& record);

 private:
  /// A point in the run, from which rates are measured.
  struct Mark {
    int64_t step = 0;
    int64_t samples = 0;
    double seconds = 0;
  };

  std::string time_left() const;
  void draw_bar(const output::StepRecord& record);
  void clear_bar();

  output::MetricsLog metrics_;
  config::Interval log_every_;
  RunLength length_;
  const std::vector<placement::RankPlacement>& rank_placements_;
  std::optional<output::StepRecord> unlogged_;
  train::TimeSplit epoch_time_;
  Mark first_, logged_, latest_;
  bool has_terminal_;
  bool bar_shown_ = false;
  double bar_drawn_at_ = 0;
};

}  // namespace hpctrain::telemetry
