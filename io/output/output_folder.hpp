#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace hpctrain::output {

/// A run's folder, and the names of the files in it. Its faults are ExitCode::cannot_write.
class OutputFolder {
 public:
  explicit OutputFolder(std::filesystem::path dir) : dir_(std::move(dir)) {}

  const std::filesystem::path& dir() const { return dir_; }
  std::filesystem::path model() const { return dir_ / "model.safetensors"; }
  std::filesystem::path metrics() const { return dir_ / "metrics.jsonl"; }
  std::filesystem::path tensorboard() const { return dir_ / "tensorboard"; }
  std::filesystem::path confusion() const { return dir_ / "confusion.json"; }
  std::filesystem::path resolved_config() const { return dir_ / "config.resolved.ini"; }
  std::filesystem::path placement() const { return dir_ / "placement.json"; }
  std::filesystem::path best_model() const { return dir_ / "best.safetensors"; }
  std::filesystem::path checkpoints() const { return dir_ / "checkpoints"; }
  std::filesystem::path train_index() const { return dir_ / ".train-index"; }
  std::filesystem::path validation_index() const { return dir_ / ".validation-index"; }
  std::filesystem::path foreground_index() const { return dir_ / ".foreground-index"; }
  std::filesystem::path slices() const { return dir_ / "slices.json"; }
  std::filesystem::path attempts() const { return dir_ / "attempts"; }
  std::filesystem::path report() const { return dir_ / "report.html"; }
  std::filesystem::path sweep_design() const { return dir_ / "sweep.json"; }
  std::filesystem::path sweep_table() const { return dir_ / "sweep.csv"; }
  std::filesystem::path best_config() const { return dir_ / "best.ini"; }
  std::filesystem::path trial_record() const { return dir_ / "trial.json"; }

  /// Throws unless the folder can be made and written. It changes nothing.
  void check_writable() const;
  /// Throws unless its file system has that much room.
  void check_room(uint64_t bytes) const;
  bool has_model() const;
  /// Throws if the folder has a model. A run calls it before it starts from the beginning.
  void refuse_finished_run() const;

  /// Removes the temporary files that a killed job was writing.
  void tidy() const;
  /// Moves those of `files` that exist into a new `earlier-N` inside the folder, and returns that; or else nothing.
  std::optional<std::filesystem::path> set_aside(std::vector<std::filesystem::path> files) const;
  /// Works like `set_aside`, for `more` and then all of an earlier run's files.
  std::optional<std::filesystem::path> set_run_aside(std::vector<std::filesystem::path> more) const;

 private:
  std::filesystem::path dir_;
};

}  // namespace hpctrain::output
