#pragma once

#include <array>
#include <exception>
#include <memory>
#include <vector>

#include "io/predictions/prediction_rows.hpp"
#include "runtime/infer/prediction_sink.hpp"
#include "runtime/infer/trained_model.hpp"
#include "runtime/train/batch_stream.hpp"

namespace hpctrain::infer {

/// Gives each rank one run of consecutive samples, so that it reads and writes in order.
train::BatchPartition partition_predictions(int64_t samples, int rank, int ranks);

/// The loop of `predict`. A rank runs one pass a round, and each round ends by exchanging every rank's condition. While
/// the device works on a pass, the loader reads the next ones and another thread writes the one before. All ranks run
/// it together.
class Predictor {
 public:
  Predictor(const data::Dataset& dataset, TrainedModel& model, predictions::PredictionRows rows, PredictionSink& sink,
            models::Device& device, cluster::MpiGroup& ranks);

  /// Returns when every rank's rows are on storage. If a rank fails or gets a signal, it throws on all of them. It
  /// returns how many values of all ranks are not finite.
  int64_t run();

 private:
  /// A pass's output on its way to the host.
  struct Slot {
    Memory output;
    std::unique_ptr<models::Event> copied;
  };

  train::LocalBatch local_batch_of(int rank, int64_t round) const;
  void launch(int64_t round);
  void start_writing(int64_t round);
  void vote();
  void report_progress(int64_t round);

  TrainedModel& model_;
  predictions::PredictionRows rows_;
  PredictionSink& sink_;
  models::Device& device_;
  cluster::MpiGroup& ranks_;
  int64_t rounds_;
  train::BatchStream batches_;
  std::array<Slot, 3> slots_;  ///< being computed, being copied, and being written
  std::vector<float> values_;  ///< the rows of the pass being written
  int64_t not_finite_ = 0;     ///< of the values written
  std::exception_ptr fault_;
  cluster::Clock::time_point reported_at_ = cluster::Clock::now();
  train::BackgroundTask writing_;  ///< last, as its work uses the rest
};

}  // namespace hpctrain::infer
