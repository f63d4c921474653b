#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

// Readers of a run's JSON files. Each passes over what is missing, torn or foreign.

namespace hpctrain::report {

/// Stands for a number that a record lacks.
constexpr double absent = std::numeric_limits<double>::quiet_NaN();

struct LoggedStep {
  int64_t step = 0;
  double loss = absent;
  double lr = absent;
  double seconds = absent;
};

constexpr std::array<std::string_view, 8> metric_names{"loss", "accuracy", "iou",   "dice",
                                                       "mae",  "rmse",     "auroc", "auprc"};

struct LoggedValidation {
  int64_t step = 0;
  int64_t epoch = 0;
  std::array<double, metric_names.size()> metrics{}, baselines{};

  double metric(std::string_view name) const;
  double baseline(std::string_view name) const;
};

/// The totals of a GPU's readings.
struct GpuLoad {
  int64_t readings = 0;
  double utilisation = 0;  ///< the sum of the readings, each from 0 to 1
  double most_used = 0;    ///< bytes
  double memory = 0;

  GpuLoad& operator+=(const GpuLoad& more);
};

/// The keys are the GPUs' UUIDs.
using GpuLoads = std::map<std::string, GpuLoad>;

struct Metrics {
  /// Steps and validations both ascend. Of several records of one step, the last is kept.
  std::vector<LoggedStep> steps;
  std::vector<LoggedValidation> validations;
  GpuLoads gpus;

  /// Returns the last step of a record of either kind, or 0.
  int64_t last_step() const;
};

enum class WithSteps { no, yes };
Metrics read_metrics(const std::filesystem::path& path, WithSteps with_steps);

struct PlacedRank {
  std::string host;
  std::string device;
  std::string gpu_uuid;
  std::vector<int> cpus;
};

/// The result is indexed by rank.
std::vector<PlacedRank> read_placement(const std::filesystem::path& path);

struct Confusion {
  int64_t step = 0;
  std::vector<std::vector<double>> counts;  ///< square, by label and then by prediction
};

Confusion read_confusion(const std::filesystem::path& path);

}  // namespace hpctrain::report
