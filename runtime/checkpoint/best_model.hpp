#pragma once

#include <filesystem>
#include <map>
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

  /// For a run that resumes at `position`, before its log is rewound: whether the file is that position's best.
  bool adopt(const RunPosition& position, const config::Settings& settings);
  /// Once a file that was not has been set aside: puts that best back, if it was kept.
  void restore(const RunPosition& position);

  /// Before the weights of `step` are written to the file.
  void make_way(int64_t step);
  /// After a checkpoint at `position`, when none from before `oldest_step` is left.
  void note_checkpoint(const RunPosition& position, int64_t oldest_step);

 private:
  std::filesystem::path kept_copy(int64_t step) const;
  std::map<int64_t, std::filesystem::path> kept_copies() const;

  output::OutputFolder folder_;
  int64_t file_step_ = 0;   ///< 0 while there is no file
  int64_t named_step_ = 0;  ///< the newest checkpoint's best
};

}  // namespace hpctrain::checkpoint
