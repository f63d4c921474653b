#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <utility>

#include "io/checkpoint/checkpoint.hpp"
#include "io/config/settings.hpp"
#include "io/output/output_folder.hpp"

namespace hpctrain::checkpoint {

/// Keeps best.safetensors in step with the log. A resume takes the log back to a checkpoint, so weights that a
/// checkpoint names as the best are kept beside it once better ones have replaced them. For one thread at a time.
/// Throws ExitCode::cannot_write.
class BestModel {
 public:
  explicit BestModel(output::OutputFolder folder) : folder_(std::move(folder)) {}

  /// Tells whether the file holds the best weights of a run that resumes at `position`. Call it before the log is
  /// rewound.
  bool adopt(const RunPosition& position, const config::Settings& settings);
  /// Puts the best weights of `position` back, if a copy was kept. Call it once the wrong file has been set aside.
  void restore(const RunPosition& position);

  /// Copies the file if the newest checkpoint names it. Call it before the weights of `step` replace the file.
  void make_way(int64_t step);
  /// Removes the copies that no checkpoint names any more, now that `saved` is on storage. Of those from before
  /// `oldest_step`, only the one for its `clean_step` is left.
  void note_checkpoint(const Checkpoint& saved, int64_t oldest_step);

 private:
  std::filesystem::path kept_copy(int64_t step) const;
  /// Gives the steps of the copies. Only the first call lists the folder.
  std::set<int64_t>& kept_steps();

  output::OutputFolder folder_;
  int64_t file_step_ = 0;   ///< 0 while there is no file
  int64_t named_step_ = 0;  ///< the newest checkpoint's best
  std::optional<std::set<int64_t>> kept_steps_;
};

}  // namespace hpctrain::checkpoint
