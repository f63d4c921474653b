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

  /// Throws unless a run could start here. It changes nothing. Only a `fresh` run may replace a finished one.
  void check(bool fresh) const;
  /// Throws unless its file system has that much room.
  void check_room(uint64_t bytes) const;
  /// Makes the folder, and moves an earlier run's files into a new `earlier-N` inside it.
  void prepare() const;

 private:
  std::filesystem::path dir_;
};

}  // namespace hpctrain
