#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace hpctrain::output {

/// Where one rank ran, and where its time went, in seconds.
struct RankTime {
  std::string host;
  std::string device;  ///< the GPU's name, or "CPU"
  double data = 0;     ///< idle, waiting for the loader
  double compute = 0;
  double communication = 0;  ///< with the update, and waiting for slower ranks
  double validation = 0;
  double saving = 0;  ///< for which saves held training up
};

enum class Ending {
  none,  ///< it is running, or was killed
  finished,
  paused,  ///< at a rung of a sweep
  signal,
  time_limit,
  failed,
};

/// One stretch of a run, from a start or a resume.
struct Attempt {
  double started_at = 0;   ///< Unix seconds, when training began
  double seconds = 0;      ///< from then until this was written
  int64_t first_step = 0;  ///< finished before it
  int64_t last_step = 0;   ///< finished when this was written
  int64_t total_steps = 0;
  int64_t batch = 0;
  int64_t steps_per_epoch = 0;
  int64_t samples_per_epoch = 0;
  Ending ending = Ending::none;
  std::string fault;  ///< if it failed
  std::vector<RankTime> ranks;
};

/// The next attempt's file in `folder`, which it makes if need be. Throws ExitCode::cannot_write.
class AttemptFile {
 public:
  explicit AttemptFile(const std::filesystem::path& folder);

  /// Replaces the file, whole or not at all.
  void write(const Attempt& attempt) const;

 private:
  std::filesystem::path path_;
};

/// Returns the attempts, oldest first. It skips files that it cannot read, and accepts a missing folder.
std::vector<Attempt> read_attempts(const std::filesystem::path& folder);

}  // namespace hpctrain::output
