#include "runtime/train/stepper.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>

#include "core/message.hpp"
#include "models/divisors.hpp"
#include "runtime/collectives/bucket_all_reduce.hpp"
#include "runtime/telemetry/named_range.hpp"

namespace hpctrain::train {
namespace {

template <typename T>
std::byte* bytes_of(T& value) {
  return reinterpret_cast<std::byte*>(&value);
}

}  // namespace

TimeSplit& TimeSplit::operator+=(const TimeSplit& more) {
  data += more.data;
  compute += more.compute;
  communication += more.communication;
  return *this;
}

Stepper::Stepper(models::Engine& engine, models::Device& device, collectives::Collective& collective,
                 cluster::Monitor& monitor)
    : engine_(engine), device_(device), collective_(collective), monitor_(monitor) {
  const models::StateLayout& state = engine.plan().state;
  collected_terms_.resize(state.step_statistics.bytes / sizeof(models::StepStatistics));
  for (Slot& slot : slots_) {
    slot.transfers = device.allocate_host(sizeof(StepTransfers));
    slot.initial_statistics = device.allocate_host(state.step_statistics.bytes);
    slot.statistics = device.allocate_host(state.step_statistics.bytes);
    if (state.term_factors.bytes > 0) slot.term_factors = device.allocate_host(state.term_factors.bytes);
    slot.computed.event = device.make_event();
    slot.finished.event = device.make_event();
  }
}

void Stepper::balance_terms(const models::Task& task, RankGroup& ranks) {
  if (!models::factors_follow_targets(task)) return;
  balanced_task_ = &task;
  terms_ = models::terms_of(task);
  balancing_ranks_ = &ranks;
}

void Stepper::replay_whole_batches(cluster::MpiGroup& ranks) {
  capturer_.emplace(device_, ranks);
  replay_ = Replay::after_warm_up;
}

// A warm-up must have succeeded on all ranks before they capture. And where NCCL_GRAPH_MIXING_SUPPORT=0 is set, NCCL
// allows no uncaptured call while a graph is in flight.
int Stepper::most_in_flight_before(BatchSize size) const {
  return replay_ == (size == BatchSize::full ? Replay::after_capture : Replay::ready) ? 0 : lag - 1;
}

void Stepper::launch_training(BatchStream& batches, const LocalBatch& local, const models::UpdateRates& rates,
                              const models::Votes& votes, BatchSize size) {
  const bool whole = size == BatchSize::full;
  if (whole && replay_ == Replay::after_capture) replay_ = capture_step() ? Replay::ready : Replay::never;
  // These must not depend on anything local to this rank, as all ranks must replay the same graph or none.
  const bool replays = whole && replay_ == Replay::ready;
  const bool warms_up = whole && replay_ == Replay::after_warm_up;

  const telemetry::NamedRange range(device_, "step");
  Slot& slot = slots_[launched_ % lag];
  int64_t samples = local.count;
  if (balanced_task_)
    begin_balanced_step(batches, samples, votes);
  else
    begin_step(votes);
  transfers_of(launched_).rates = rates;
  device_.upload(engine_.address(engine_.plan().state.rates), bytes_of(transfers_of(launched_).rates),
                 sizeof(models::UpdateRates));
  std::optional<models::Pass> pass = samples > 0 ? next_pass(batches) : std::nullopt;
  for (; pass && pass->samples < samples; pass = next_pass(batches)) {
    if (warms_up) warmed_up_early_ = pass;
    if (replays)
      early_pass_->replay();
    else
      queue_early_pass(*pass);
    monitor_.note_progress();
    batches.finish();
    samples -= pass->samples;
  }
  upload_failure_flag();
  if (replays) {
    // A failed rank still replays the graph, so it gets a blank batch: the last one may be invalid in this layout.
    if (!pass && warmed_up_last_) batches.blank(*warmed_up_last_);
    slot.last_pass_graph->replay();
    slot.computed.watch();
  } else {
    queue_last_pass(pass, local.share);
    slot.computed.record();
    queue_update();
  }
  if (pass) batches.finish();
  end_step();
  if (!warms_up) return;
  warmed_up_last_ = pass;
  warmed_up_share_ = local.share;
  replay_ = Replay::after_capture;
}

void Stepper::launch_validation(BatchStream& batches, int64_t samples, const models::Votes& votes,
                                std::span<const Total> totals) {
  begin_step(votes);
  while (samples > 0) {
    const std::optional<models::Pass> pass = next_pass(batches);
    if (!pass) break;
    samples -= pass->samples;
    engine_.infer(*pass);
    monitor_.note_progress();
    batches.finish();
  }
  end_validation(totals);
}

void Stepper::launch_votes(const models::Votes& votes) {
  begin_step(votes);
  end_validation({});
}

void Stepper::end_validation(std::span<const Total> totals) {
  upload_failure_flag();
  collective_.start_all_reduce(engine_.view<double>(engine_.plan().state.step_statistics));
  for (const Total& total : totals) collective_.start_all_reduce(engine_.view<double>(total.region));
  slots_[launched_ % lag].computed.record();
  collective_.join();
  for (const Total& total : totals) device_.download(total.copy, engine_.address(total.region), total.region.bytes);
  end_step();
}

Outcome Stepper::collect() {
  const telemetry::NamedRange range(device_, "wait for step");
  const StepTransfers& transfers = transfers_of(collected_);
  Slot& slot = slots_[collected_ % lag];
  monitor_.wait_until("the device and the other ranks' gradients", [this, &slot] {
    collective_.poll();
    return slot.computed.reached() && slot.finished.reached();
  });
  ++collected_;
  const cluster::Clock::time_point computed_at = *slot.computed.reached_at;
  const cluster::Clock::time_point finished_at = std::max(computed_at, *slot.finished.reached_at);
  const cluster::Seconds own =
      std::max<cluster::Seconds>(cluster::Seconds(0), computed_at - std::max(slot.launched_at, last_finished_at_));
  const cluster::Seconds starved = std::min(slot.starved, own);
  last_finished_at_ = finished_at;
  std::copy_n(reinterpret_cast<const models::StepStatistics*>(slot.statistics.get()), collected_terms_.size(),
              collected_terms_.begin());
  return {collected_terms_.front(),
          collected_terms_,
          transfers.clip_state,
          finished_at,
          {starved, own - starved, finished_at - computed_at},
          transfers.failed != 0};
}

void Stepper::guard(const std::function<void()>& work) try { work(); } catch (const std::exception&) {
  if (begun_ != collected_) monitor_.abort_job(current_fault());
  throw;
}

void Stepper::fail(const std::exception_ptr& fault) {
  if (!fault_) fault_ = fault;
}

void Stepper::rethrow_fault() const {
  if (fault_) std::rethrow_exception(fault_);
}

Stepper::StepTransfers& Stepper::transfers_of(int64_t step) {
  return *reinterpret_cast<StepTransfers*>(slots_[step % lag].transfers.get());
}

// A step's small uploads go before its batches. Otherwise they could queue for the GPU's copy engine behind the
// prefetch of the next batch, and delay the step until all of that has arrived.
void Stepper::begin_step(const models::Votes& votes, double first_divisor) {
  ++begun_;
  slots_[launched_ % lag].launched_at = cluster::Clock::now();
  slots_[launched_ % lag].starved = {};
  transfers_of(launched_) = {};
  auto* initial = reinterpret_cast<models::StepStatistics*>(slots_[launched_ % lag].initial_statistics.get());
  std::fill_n(initial, collected_terms_.size(), models::StepStatistics{});
  *initial = {.divisor = first_divisor, .votes = votes};
  device_.upload(engine_.address(engine_.plan().state.step_statistics), bytes_of(*initial),
                 engine_.plan().state.step_statistics.bytes);
}

template <typename Reading>
void Stepper::read_unless_failed(const Reading& reading) {
  try {
    if (!fault_) reading();
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::bad_data) throw;
    fail(std::current_exception());
  }
}

// The hosts are a step ahead of the GPUs, which so do not wait for this exchange. The factors are uploaded outside the
// captured graph, as the rates are.
void Stepper::begin_balanced_step(BatchStream& batches, int64_t samples, const models::Votes& votes) {
  std::vector<double> mine(terms_.size());
  cluster::Seconds starved{};
  read_unless_failed([&] {
    batches.look_ahead(samples, starved, [&](const data::Batch& batch) {
      for (size_t term = 0; term < terms_.size(); ++term)
        mine[term] += models::divisor_in(batch.on_host(), *balanced_task_, terms_[term]);
      monitor_.note_progress();
    });
  });
  MessageWriter message;
  message(mine);
  std::vector<double> divisors(terms_.size());
  for (const std::string& bytes : balancing_ranks_->all_gather(message.bytes())) {
    MessageReader{bytes}(mine);
    std::ranges::transform(divisors, mine, divisors.begin(), std::plus());
  }

  // If the first term has no target, the others are divided by 1 in its place.
  const bool lends_divisor = divisors.front() == 0;
  begin_step(votes, lends_divisor && balancing_ranks_->rank() == 0 ? 1 : 0);
  Slot& slot = slots_[launched_ % lag];
  slot.launched_at -= std::chrono::duration_cast<cluster::Clock::duration>(starved);
  slot.starved = starved;
  auto* factors = reinterpret_cast<models::TermFactor*>(slot.term_factors.get());
  for (size_t term = 0; term < terms_.size(); ++term)
    factors[term] = {
        models::gradient_factor(*balanced_task_, terms_[term], divisors[term], lends_divisor ? 1 : divisors.front())};
  const models::Region& region = engine_.plan().state.term_factors;
  device_.upload(engine_.address(region), slot.term_factors.get(), region.bytes);
}

std::optional<models::Pass> Stepper::next_pass(BatchStream& batches) {
  std::optional<models::Pass> pass;
  read_unless_failed([&] { pass = batches.next(slots_[launched_ % lag].starved); });
  return pass;
}

void Stepper::upload_failure_flag() {
  if (!fault_) return;
  double& failed = transfers_of(launched_).failed;
  failed = 1;
  std::byte* step_statistics = engine_.address(engine_.plan().state.step_statistics);
  device_.upload(step_statistics + offsetof(models::StepStatistics, failed), bytes_of(failed), sizeof failed);
}

void Stepper::queue_early_pass(const models::Pass& pass) {
  const telemetry::NamedRange range(device_, "pass");
  engine_.train(pass, [this](size_t) {
    collective_.poll();
    monitor_.note_progress();
  });
}

// Gradients accumulate over the passes, so only the last backward pass can overlap with their all-reduce. A part of a
// micro-batch is its rank's only pass. The plan's steps order its norms' all-reduces among the buckets', on every rank.
void Stepper::queue_last_pass(const std::optional<models::Pass>& pass,
                              const std::optional<models::MicroBatchShare>& share) {
  const telemetry::NamedRange range(device_, "pass and sums");
  buckets_started_ = 0;
  const auto after_step = [this](size_t step) {
    start_all_reduces_ready_after(step);
    collective_.poll();
    monitor_.note_progress();
  };
  if (share) {
    const auto all_reduce = [this](auto table) {
      std::visit([this](auto values) { collective_.start_all_reduce(values); }, table);
      collective_.join();
    };
    engine_.train_shared(pass, *share, all_reduce, after_step);
  } else if (pass) {
    engine_.train(*pass, after_step);
  }
  start_all_reduces_ready_after(std::numeric_limits<size_t>::max());
}

// With one pass a step this is captured only as a probe: it finds an operator that cannot be captured before any
// all-reduce is, while it is still safe to fall back.
void Stepper::queue_probe() {
  if (!warmed_up_last_) return;
  if (!warmed_up_share_) return queue_early_pass(*warmed_up_last_);
  engine_.train_shared(
      warmed_up_last_, *warmed_up_share_, [](auto /*table*/) {}, [this](size_t) { monitor_.note_progress(); });
}

void Stepper::queue_update() {
  const telemetry::NamedRange range(device_, "update");
  collective_.join();
  engine_.update();
}

bool Stepper::capture_step() {
  const telemetry::NamedRange range(device_, "capture");
  early_pass_ = capturer_->capture(GraphCapturer::AllReduces::none, [this] {
    if (warmed_up_early_)
      queue_early_pass(*warmed_up_early_);
    else
      queue_probe();
  });
  bool captured = early_pass_ != nullptr;
  for (Slot& slot : slots_) {
    if (!captured) break;
    slot.last_pass_graph = capturer_->capture(GraphCapturer::AllReduces::some, [&] {
      queue_last_pass(warmed_up_last_, warmed_up_share_);
      slot.computed.event->record();
      queue_update();
    });
    captured = slot.last_pass_graph != nullptr;
  }
  if (!captured || !warmed_up_early_) early_pass_.reset();
  if (!captured)
    for (Slot& slot : slots_) slot.last_pass_graph.reset();
  return captured;
}

// The step statistics are complete before any gradient, so they are all-reduced with the first bucket.
void Stepper::start_all_reduces_ready_after(size_t step) {
  const models::Plan& plan = engine_.plan();
  for (; buckets_started_ < plan.buckets.size(); ++buckets_started_) {
    const models::Bucket& bucket = plan.buckets[buckets_started_];
    if (bucket.ready_after > step) return;
    if (buckets_started_ == 0) collective_.start_all_reduce(engine_.view<double>(plan.state.step_statistics));
    collectives::start_bucket_all_reduce(collective_, plan, bucket,
                                         &engine_.view<float>(plan.state.reduce_buffer)[bucket.offset],
                                         engine_.address(plan.state.rounded_gradients));
  }
}

void Stepper::end_step() {
  StepTransfers& transfers = transfers_of(launched_);
  const models::StateLayout& state = engine_.plan().state;
  device_.download(slots_[launched_ % lag].statistics.get(), engine_.address(state.step_statistics),
                   state.step_statistics.bytes);
  device_.download(bytes_of(transfers.clip_state), engine_.address(state.clip_state), sizeof(models::ClipState));
  slots_[launched_++ % lag].finished.record();
}

void Stepper::Milestone::record() {
  event->record();
  watch();
}

void Stepper::Milestone::watch() {
  reached_at.reset();
  // A synchronous device has passed the event already, so its time must be noted now.
  reached();
}

bool Stepper::Milestone::reached() {
  if (!reached_at && event->query()) reached_at = cluster::Clock::now();
  return reached_at.has_value();
}

}  // namespace hpctrain::train
