#pragma once

#include <cstdint>
#include <filesystem>

namespace hpctrain {

/// A run's folder, and the names of the files in it. Its faults are ExitCode::cannot_write.
class OutputFolder {
 public:
  explicit OutputFolder(std::filesystem::path dir) : dir_(std::move(dir)) {}

  const std::filesystem::path& dir() const { return dir_; }
  std::filesystem::path model() const { return dir_ / "model.safetensors"; }
  std::filesystem::path metrics() const { return dir_ / "metrics.jsonl"; }
  std::filesystem::path resolved_config() const { return dir_ / "config.resolved.ini"; }
  std::filesystem::path placement() const { return dir_ / "placement.json"; }
  std::filesystem::path best_model() const { return dir_ / "best.safetensors"; }
  std::filesystem::path checkpoints() const { return dir_ / "checkpoints"; }

  /// Throws unless the folder can be made and written. It changes nothing.
  void check_writable() const;
  /// Throws unless its file system has that much room.
  void check_room(uint64_t bytes) const;
  bool has_model() const;
  /// Throws if there is a model: for a run that is about to start from the beginning.
  void refuse_finished_run() const;

  /// Moves an earlier run's files into a new `earlier-N` inside the folder.
  void set_run_aside() const;
  /// Renames the model of a run that had ended at `step` and now goes on.
  void set_model_aside(int64_t step) const;

 private:
  std::filesystem::path dir_;
};

}  // namespace hpctrain
