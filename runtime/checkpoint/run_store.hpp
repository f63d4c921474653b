#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/checkpoint/checkpoint.hpp"
#include "io/checkpoint/lease.hpp"
#include "io/output/output_folder.hpp"
#include "runtime/checkpoint/best_model.hpp"
#include "runtime/checkpoint/input_layouts.hpp"
#include "runtime/startup/setup.hpp"
#include "runtime/train/data_guard.hpp"

namespace hpctrain::checkpoint {

/// StateLayout::saved, on the host.
using FlatState = std::span<const float>;

struct SavedFiles {
  bool checkpoint = false;
  bool best = false;
  bool model = false;
};

/// A run as it stands in its output folder: what it resumes from, and where it saves to. Only rank 0 touches the
/// folder. All ranks make the calls that take a RankGroup, in the order in which they stand here.
class RunStore {
 public:
  RunStore(const config::Settings& settings, bool fresh)
      : folder_(settings.output.dir), checkpoints_(folder_.checkpoints()), best_(folder_), fresh_(fresh) {}

  const output::OutputFolder& folder() const { return folder_; }

  /// Takes the folder for this job alone.
  void lease(ThreadStarter& threads, RankGroup& ranks);
  /// Looks for a checkpoint. If there is one, `settings` must continue its run, and take over what it chose for
  /// `auto`. Returns that run's micro-batch.
  std::optional<int64_t> find_checkpoint(config::Settings& settings, RankGroup& ranks);
  bool resumes() const { return resumes_; }
  /// Gives the engine the checkpoint's state, if the data is the same, or else the starting weights.
  RunPosition load(const config::Settings& settings, Weights init, startup::Setup& setup, train::DataGuard& data,
                   RankGroup& ranks);
  /// Whether the folder holds the model of a run that has ended.
  bool has_model(RankGroup& ranks) const;

  /// For rank 0: readies the folder to go on from `position`, and records the settings.
  void open(config::Settings settings, const RunPosition& position);
  /// For any thread of rank 0.
  void save(const models::Plan& plan, FlatState state, const RunPosition& position, SavedFiles files,
            const train::DataGuard& data, const Heartbeat& heartbeat) const;
  /// For rank 0: throws if another job has taken the folder.
  void check_lease() const { lease_->check(); }

  /// Sets aside the checkpoints that may have been trained on the edit, and gives the error to end the job with.
  Error fall_back_before(const train::EditedData& edit, RankGroup& ranks) const;

 private:
  /// Throws if the training data is not the checkpoint's, and tells whether the validation data is.
  bool compare_data(train::DataGuard& data, RankGroup& ranks) const;
  /// The checkpoint that was found, with its tensors in the order of the plan.
  Checkpoint resume(const models::Plan& plan, bool same_validation);
  std::string name_of_checkpoint() const;

  output::OutputFolder folder_;
  CheckpointFolder checkpoints_;
  mutable BestModel best_;
  bool fresh_;
  bool resumes_ = false;
  std::optional<Lease> lease_;
  std::optional<Checkpoint> found_;
  std::string settings_text_;
  std::vector<RawTensor> fixed_buffers_;
  TrainingRecord record_;  ///< without a step
  InputLayouts input_layouts_;
  int64_t steps_per_epoch_ = 1;
  int64_t keep_ = 0;
};

}  // namespace hpctrain::checkpoint
