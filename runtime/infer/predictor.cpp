#include "runtime/infer/predictor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"

namespace hpctrain::infer {
namespace {

constexpr cluster::Seconds time_between_reports{10};

/// These are ordered by precedence: a fault outranks a signal.
enum class Condition { working, signalled, failed };

}  // namespace

train::BatchPartition partition_predictions(int64_t samples, int rank, int ranks) {
  return {.samples = samples, .batch = samples, .micro_batch = 1, .rank = rank, .ranks = ranks};
}

Predictor::Predictor(const data::Dataset& dataset, TrainedModel& model, predictions::PredictionRows rows,
                     PredictionSink& sink, models::Device& device, cluster::MpiGroup& ranks)
    : model_(model),
      rows_(std::move(rows)),
      sink_(sink),
      device_(device),
      ranks_(ranks),
      rounds_(ceil_div(ceil_div(dataset.size(), ranks.size()), model.capacity)),
      batches_(dataset, {config::Shuffle::none, 0, model.capacity}, model.partition.passes(model.capacity, 0, 1),
               device, *model.feeder, ranks.monitor()),
      writing_(device) {
  for (Slot& slot : slots_) slot = {device.allocate_host(rows_.output_bytes(model.capacity)), device.make_event()};
}

int64_t Predictor::run() {
  for (int64_t round = 0; round < rounds_ + 2; ++round) {
    launch(round);
    writing_.wait(ranks_.monitor(), "storage to take predictions");
    vote();
    sink_.relay(values_, [&](int rank) { return local_batch_of(rank, round - 2); });
    start_writing(round - 1);
    report_progress(round);
  }
  sink_.close();
  vote();
  const std::vector<int64_t> counts = cluster::gather_values(ranks_, not_finite_);
  return std::accumulate(counts.begin(), counts.end(), int64_t{0});
}

// It is empty for the rounds before the first and after the last.
train::LocalBatch Predictor::local_batch_of(int rank, int64_t round) const {
  if (round < 0) return {};
  const train::LocalBatch all = partition_predictions(model_.partition.samples, rank, ranks_.size()).local_batch(0);
  const int64_t done = std::min(all.count, round * model_.capacity);
  return {all.first + done, std::min(model_.capacity, all.count - done)};
}

void Predictor::launch(int64_t round) try {
  if (local_batch_of(ranks_.rank(), round).count == 0) return;
  cluster::Seconds starved{};
  const models::Pass pass = batches_.next(starved);
  model_.engine.infer(pass);
  batches_.finish();
  const Slot& slot = slots_[round % slots_.size()];
  device_.download(slot.output.get(), model_.engine.output(), rows_.output_bytes(pass.samples));
  slot.copied->record();
  ranks_.note_progress();
} catch (const Error& fault) {
  if (fault.code() != ExitCode::bad_data) throw;
  fault_ = std::current_exception();
}

void Predictor::start_writing(int64_t round) {
  const train::LocalBatch local_batch = local_batch_of(ranks_.rank(), round);
  values_.resize(rows_.values(local_batch.count));
  if (local_batch.count == 0) return;
  const Slot& slot = slots_[round % slots_.size()];
  ranks_.monitor().wait_until("the device", [&] { return slot.copied->query(); });
  writing_.start([this, local_batch, &slot] {
    not_finite_ += rows_.convert(slot.output.get(), values_);
    sink_.write_own(local_batch.first, values_);
  });
}

// A failed rank reports here and does not throw at once, as the others may be in a pass for longer than MpiGroup::fail
// would wait for them.
void Predictor::vote() {
  if (!fault_) fault_ = writing_.fault();
  if (!fault_) fault_ = sink_.fault();
  const Condition mine = fault_                      ? Condition::failed
                         : cluster::stop_signalled() ? Condition::signalled
                                                     : Condition::working;
  const Condition worst = std::ranges::max(cluster::gather_values(ranks_, mine));
  if (worst == Condition::working) return;
  for (const Slot& slot : slots_) ranks_.monitor().wait_until("the device", [&] { return slot.copied->query(); });
  ranks_.barrier();
  if (fault_) std::rethrow_exception(fault_);
  ranks_.barrier();
  log::info("stopped by a signal, with nothing written; run the same command to start again");
  throw cluster::FailedElsewhere(ExitCode::stopped_early);
}

void Predictor::report_progress(int64_t round) {
  if (round >= rounds_ || cluster::time_since(reported_at_) < time_between_reports) return;
  reported_at_ = cluster::Clock::now();
  log::info(fmt::format("predicted {}% of {}", 100 * round / rounds_, counted(model_.partition.samples, "sample")));
}

}  // namespace hpctrain::infer
