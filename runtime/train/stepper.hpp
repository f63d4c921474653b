#pragma once

#include <array>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "models/engine.hpp"
#include "models/plan/loss_terms.hpp"
#include "runtime/cluster/monitor.hpp"
#include "runtime/collectives/collective.hpp"
#include "runtime/train/batch_partition.hpp"
#include "runtime/train/batch_stream.hpp"
#include "runtime/train/graph_capturer.hpp"

namespace hpctrain::train {

/// Where a device's time went.
struct TimeSplit {
  cluster::Seconds data{};  ///< idle, waiting for the loader
  cluster::Seconds compute{};
  cluster::Seconds communication{};  ///< from the end of its backward pass to the end of the step

  TimeSplit& operator+=(const TimeSplit& more);
  cluster::Seconds total() const { return data + compute + communication; }
};

/// Returns zero if the count is zero.
inline double mean_of(double sum, double count) { return count > 0 ? sum / count : 0; }

/// Votes are all-reduced counts. The threshold keeps a stray low bit from a faulty link from making one rank act alone.
inline bool is_cast(double votes) { return votes >= 0.5; }

/// How a step ended. The step statistics and the clip state are the same on every rank.
struct Outcome {
  models::StepStatistics step_statistics;         ///< the first of `terms`
  std::span<const models::StepStatistics> terms;  ///< valid until the next step is collected
  models::ClipState clip_state;
  cluster::Clock::time_point finished_at;
  TimeSplit time;
  bool failed_here = false;  ///< whether this rank is among StepStatistics::failed
};

/// Whether a global batch is full. Every full batch gives a rank the same passes, so it can replay a graph.
enum class BatchSize { full, partial };

/// Queues whole steps on the device, with their all-reduces, and reads their outcomes later.
class Stepper {
 public:
  /// Before it launches step s the host reads step s - lag. All ranks use the same lag, so they decide alike.
  static constexpr int lag = 2;

  /// Doubles in the engine's state that are all-reduced, and then copied to memory from `allocate_host`.
  struct Total {
    models::Region region;
    std::byte* copy;
  };

  Stepper(models::Engine& engine, models::Device& device, collectives::Collective& collective,
          cluster::Monitor& monitor);

  /// If the terms of the task's loss can be added only once the targets of the whole batch are known, each training
  /// step will begin by weighing those on the hosts. The task must outlive this. All ranks call it before any training.
  void balance_terms(const models::Task& task, RankGroup& ranks);
  /// Asks for the first step of a whole batch to be a warm-up, and for the later ones to replay a captured graph of it.
  /// The device's feeder must give every batch the same address. All ranks call it, or none.
  void replay_whole_batches(cluster::MpiGroup& ranks);
  /// How many steps may be in flight when one with such a batch is launched.
  int most_in_flight_before(BatchSize size) const;

  /// Queues an update from this rank's next samples, which may be none.
  void launch_training(BatchStream& batches, const LocalBatch& local, const models::UpdateRates& rates,
                       const models::Votes& votes, BatchSize size = BatchSize::full);
  /// Queues forward passes that add up the step statistics, and then all-reduces `totals`. No step may be in flight.
  void launch_validation(BatchStream& batches, int64_t samples, const models::Votes& votes,
                         std::span<const Total> totals);
  /// Queues only the all-reduce of the votes and of whether a rank has failed. No step may be in flight.
  void launch_votes(const models::Votes& votes);

  int in_flight() const { return static_cast<int>(launched_ - collected_); }
  /// Waits for the oldest step in flight.
  Outcome collect();

  /// Runs `work`, which launches and collects steps. If that throws with a step under way, it aborts the job: the
  /// others are in an all-reduce that this rank will never join, and the destructors would wait for it.
  void guard(const std::function<void()>& work);

  /// From now on this rank computes nothing, but joins the all-reduces with its failure flag set, so that all ranks
  /// stop at the same step. Bad data has the same effect.
  void fail(const std::exception_ptr& fault);
  /// Throws this rank's first fault, if it has one.
  void rethrow_fault() const;

 private:
  /// What travels between host and device for one step, besides what each term of the loss has.
  struct StepTransfers {
    models::UpdateRates rates;
    double failed = 0;  ///< for StepStatistics::failed, which is known only once the batches have been read
    models::ClipState clip_state;
  };
  /// An event, and when it was first seen to have passed.
  struct Milestone {
    std::unique_ptr<models::Event> event;
    std::optional<cluster::Clock::time_point> reached_at;

    void record();
    /// Starts timing an event that has just been queued.
    void watch();
    bool reached();
  };
  struct Slot {
    Memory transfers;
    Memory initial_statistics;  ///< this rank's votes, and zeros
    Memory statistics, term_factors;
    cluster::Clock::time_point launched_at;
    cluster::Seconds starved{};
    Milestone computed, finished;
    /// This graph has the last pass, the all-reduces and the update. It records `computed`, so each slot needs its own.
    std::unique_ptr<models::CapturedGraph> last_pass_graph;
  };
  enum class Replay { never, after_warm_up, after_capture, ready };

  StepTransfers& transfers_of(int64_t step);
  void begin_step(const models::Votes& votes, double first_divisor = 0);
  void begin_balanced_step(BatchStream& batches, int64_t samples, const models::Votes& votes);
  template <typename Reading>
  void read_unless_failed(const Reading& reading);
  std::optional<models::Pass> next_pass(BatchStream& batches);
  void upload_failure_flag();
  void queue_early_pass(const models::Pass& pass);
  void queue_last_pass(const std::optional<models::Pass>& pass, const std::optional<models::MicroBatchShare>& share);
  void queue_probe();
  void queue_update();
  bool capture_step();
  void start_all_reduces_ready_after(size_t step);
  void end_validation(std::span<const Total> totals);
  void end_step();

  models::Engine& engine_;
  models::Device& device_;
  collectives::Collective& collective_;
  cluster::Monitor& monitor_;
  std::array<Slot, lag> slots_;
  int64_t begun_ = 0;
  int64_t launched_ = 0;
  int64_t collected_ = 0;
  cluster::Clock::time_point last_finished_at_;
  size_t buckets_started_ = 0;
  std::exception_ptr fault_;
  const models::Task* balanced_task_ = nullptr;
  std::vector<models::Term> terms_;
  std::vector<models::StepStatistics> collected_terms_;
  RankGroup* balancing_ranks_ = nullptr;
  Replay replay_ = Replay::never;
  std::optional<GraphCapturer> capturer_;
  std::optional<models::Pass> warmed_up_early_, warmed_up_last_;  ///< all passes but the last are alike
  std::optional<models::MicroBatchShare> warmed_up_share_;
  std::unique_ptr<models::CapturedGraph> early_pass_;
};

}  // namespace hpctrain::train
