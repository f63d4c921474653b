#pragma once

#include <exception>
#include <memory>

#include "models/engine.hpp"
#include "runtime/checkpoint/run_store.hpp"
#include "runtime/startup/hardware.hpp"
#include "runtime/train/background_task.hpp"
#include "runtime/train/weight_check.hpp"

namespace hpctrain::checkpoint {

/// Saves while training goes on. The state is copied once, in order with the device's other work. Then, on other
/// threads, every rank checks its copy and, if the ranks agree, rank 0 writes it. A rank on the CPU makes no copy
/// unless it has to write while it trains. All ranks make the same calls.
class Saver {
 public:
  Saver(const RunStore& store, train::DataGuard& data, models::Engine& engine, startup::Hardware& hardware,
        cluster::MpiGroup& ranks);

  /// Starts to save the state as the work queued so far leaves it. The last save must have been finished.
  void start(const RunPosition& position, SavedFiles files);
  /// Takes a save one stage on, now that `finished` steps have ended without a fault.
  void advance(int64_t finished);
  /// Waits until a save is on disk, unless it is of a later step than `finished`.
  void finish(int64_t finished);

  /// The step of the latest save.
  int64_t step() const { return position_.step; }
  bool is_busy() const { return stage_ != Stage::writing || !task_.done(); }
  /// How long the latest save took to write, once, when it has ended.
  std::optional<cluster::Seconds> take_duration();
  /// Why a save failed, if one did. Nothing is written after that.
  std::exception_ptr fault() const { return fault_ ? fault_ : task_.fault(); }

 private:
  enum class Stage { copying, checking, writing };

  void check();
  void check_state();
  void write();

  const RunStore& store_;
  train::DataGuard& data_;
  models::Engine& engine_;
  startup::Hardware& hardware_;
  cluster::MpiGroup& ranks_;
  size_t bytes_ = 0;
  Memory copy_;  ///< on the CPU it takes no pages until it is used
  bool in_place_ = false;
  FlatState state_;
  std::unique_ptr<models::Event> copied_;
  Stage stage_ = Stage::writing;
  RunPosition position_;
  SavedFiles files_;
  train::WeightCheck check_;
  std::optional<cluster::Seconds> duration_;
  std::exception_ptr fault_;
  train::BackgroundTask task_;  ///< last, as its work uses the rest
};

}  // namespace hpctrain::checkpoint
