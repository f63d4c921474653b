#pragma once

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace hpctrain::output {

struct StepRecord {
  int64_t step = 0;   ///< finished updates
  int64_t epoch = 0;  ///< from 1
  double loss = 0;
  double lr = 0;
  double seconds = 0;
};

/// These have the same meaning as in a StepRecord.
struct StepNumbers {
  int64_t step = 0;
  int64_t epoch = 0;
};

/// The metrics of one way to answer the validation set.
struct Scores {
  /// Returns the metric of that name, if it is there.
  std::optional<double> find(std::string_view name) const;

  std::vector<std::pair<std::string_view, double>> metrics;  ///< by their names in metrics.jsonl
  std::vector<double> dice_by_class;                         ///< NaN for a class that does not occur
  std::vector<double> rmse_by_channel, rmse_by_step;         ///< NaN where no target counts
};

/// The scores of an output that a section [data.NAME] has a target for.
struct HeadScores {
  std::string name;
  Scores model, baseline;
};

struct ValidationScores {
  double loss() const { return model.find("loss").value(); }

  int64_t samples = 0;
  Scores model;
  Scores baseline;                ///< of the trivial answer
  std::vector<HeadScores> heads;  ///< whose losses are part of the model's
};

/// `metric` is a validation metric, as metrics.jsonl names it.
inline bool higher_is_better(std::string_view metric) {
  return metric == "accuracy" || metric == "iou" || metric == "dice" || metric == "auroc" || metric == "auprc";
}

struct ValidationRecord {
  StepNumbers after;
  ValidationScores scores;
};

/// A validation record as one line of JSON, without its line end, and without `step` and `epoch` if they are unknown.
std::string validation_json(const std::optional<StepNumbers>& after, const ValidationScores& scores);

struct GpuRecord {
  int64_t step = 0;
  int rank = 0;
  std::string_view host;
  std::string_view uuid;
  int utilisation = 0;  ///< percent
  uint64_t used_bytes = 0;
  uint64_t total_bytes = 0;
};

/// Is given each line of metrics.jsonl once that is written, without its line end.
using MetricsListener = std::function<void(const std::string&)>;

/// metrics.jsonl: one JSON object a line, each in the file by the time its call returns.
/// Throws ExitCode::cannot_write.
class MetricsLog {
 public:
  explicit MetricsLog(std::filesystem::path path, MetricsListener listener = {});

  void write(const StepRecord& record);
  void write(const ValidationRecord& record);
  void write(const GpuRecord& record);

 private:
  void write_line(const std::string& line);
  void check();

  std::filesystem::path path_;
  std::ofstream file_;
  MetricsListener listener_;
};

/// Takes the file back to a checkpoint, before a MetricsLog opens it: drops records beyond `step`, validations beyond
/// `validated_step`, and a line that a crash cut short. It replaces the file atomically, and only if something is to
/// go. Both calls accept a missing file, and throw ExitCode::cannot_write.
void rewind_metrics(const std::filesystem::path& path, int64_t step, int64_t validated_step);

/// Flushes what has been written so far to storage. Any thread may call it.
void sync_metrics(const std::filesystem::path& path);

/// Whether the file has a validation after `step` whose `metric` is better than `score`.
bool logs_better_validation(const std::filesystem::path& path, int64_t step, const std::string& metric, double score);

/// Returns the numbers of the last step in a metrics file, if there is one and it can be read.
std::optional<StepNumbers> last_logged_step(const std::filesystem::path& path);

/// Writes confusion.json, whole or not at all. `counts` are indexed as [label][prediction].
void write_confusion(const std::filesystem::path& path, int64_t step, const std::vector<std::vector<int64_t>>& counts);

}  // namespace hpctrain::output
