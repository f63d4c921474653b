#pragma once

#include <exception>
#include <optional>

#include "runtime/infer/prediction_format.hpp"
#include "runtime/infer/prediction_sink.hpp"
#include "runtime/outputs/inference.hpp"
#include "runtime/train/time_budget.hpp"

namespace hpctrain::infer {

struct PredictionTimes {
  cluster::Clock::time_point started;
  std::optional<cluster::Seconds> allowed;
  cluster::Seconds between_saves{};
};

/// The loop of `predict`. In each round a rank runs passes for a moment, and then all exchange their conditions. While
/// the device works on a pass, the loader reads the next ones and another thread writes the last round's predictions.
/// All ranks run it together.
class Predictor final : private outputs::OutputSink {
 public:
  /// `unit` names one of the inference's units, for the log.
  Predictor(outputs::Inference& inference, const char* unit, PredictionFormat& format, PredictionSink& sink,
            const PredictionTimes& times, cluster::MpiGroup& ranks);

  /// Returns when every rank's predictions are on storage, with the number of them that are not finite. It throws on
  /// all ranks if one fails, and, after saving the progress, if one gets a signal or runs out of time.
  int64_t run();

 private:
  /// What the ranks tell each other after a round.
  struct Condition {
    int64_t units_left = 0;
    int64_t not_finite = 0;
    bool failed = false, must_stop = false, wants_save = false;
  };

  void take(const outputs::OutputBlock& block) override;
  void finish(int64_t units) override;
  void run_passes();
  /// Returns the sum of all ranks' conditions, or throws if any has failed.
  Condition vote();
  void save_progress(const Condition& all);
  int64_t percent_done(const Condition& all) const;

  outputs::Inference& inference_;
  const char* unit_;
  PredictionFormat& format_;
  PredictionSink& sink_;
  PredictionTimes times_;
  cluster::MpiGroup& ranks_;
  IndexRanges share_;
  int64_t passes_left_;
  size_t bytes_in_round_ = 0;
  int64_t finished_below_ = 0;
  int64_t not_finite_ = 0, not_finite_in_finished_ = 0;
  predictions::Writes writes_;
  std::exception_ptr fault_;
  train::TimeBudget budget_;
  cluster::Clock::time_point saved_at_ = cluster::Clock::now();
};

}  // namespace hpctrain::infer
