#include "runtime/train/stepper.hpp"

#include <algorithm>
#include <cstddef>
#include <limits>

namespace hpctrain {
namespace {

template <typename T>
std::byte* bytes_of(T& record) {
  return reinterpret_cast<std::byte*>(&record);
}

}  // namespace

TimeSplit& TimeSplit::operator+=(const TimeSplit& more) {
  data += more.data;
  compute += more.compute;
  communication += more.communication;
  return *this;
}

Stepper::Stepper(Engine& engine, Device& device, Collective& collective, Monitor& monitor)
    : engine_(engine), device_(device), collective_(collective), monitor_(monitor) {
  for (Slot& slot : slots_) {
    slot.exchange = device.allocate_host(sizeof(Exchange));
    slot.computed.fence = device.make_fence();
    slot.finished.fence = device.make_fence();
  }
}

void Stepper::launch_training(BatchStream& batches, int64_t samples, const Rates& rates, const Votes& votes) {
  begin_step(votes);
  exchange_of(launched_).rates = rates;
  device_.upload(engine_.address(engine_.plan().state.rates), bytes_of(exchange_of(launched_).rates), sizeof(Rates));
  buckets_started_ = 0;
  while (samples > 0) {
    const std::optional<Pass> pass = next_pass(batches);
    if (!pass) break;
    samples -= pass->samples;
    // Only the last pass completes the sums, so only its backward steps can overlap with them.
    engine_.train(*pass, [this, last = samples == 0](size_t step) {
      if (last) start_sums_ready_after(step);
      collective_.poll();
      monitor_.note_progress();
    });
    batches.finish();
  }
  start_sums_ready_after(std::numeric_limits<size_t>::max());
  slots_[launched_ % lag].computed.place();
  collective_.join();
  engine_.update();
  end_step();
}

void Stepper::launch_validation(BatchStream& batches, int64_t samples, const Votes& votes,
                                std::span<const Total> totals) {
  begin_step(votes);
  while (samples > 0) {
    const std::optional<Pass> pass = next_pass(batches);
    if (!pass) break;
    samples -= pass->samples;
    engine_.infer(*pass);
    monitor_.note_progress();
    batches.finish();
  }
  cast_votes();
  for (const Total& total : totals) collective_.start_sum(engine_.view<double>(total.region));
  slots_[launched_ % lag].computed.place();
  collective_.join();
  for (const Total& total : totals) device_.download(total.copy, engine_.address(total.region), total.region.bytes);
  end_step();
}

Outcome Stepper::collect() {
  const Exchange& exchange = exchange_of(collected_);
  Slot& slot = slots_[collected_ % lag];
  monitor_.wait_until("the device and the other ranks' gradients", [this, &slot] {
    collective_.poll();
    return slot.computed.reached() && slot.finished.reached();
  });
  ++collected_;
  const Clock::time_point computed_at = *slot.computed.reached_at;
  const Clock::time_point finished_at = std::max(computed_at, *slot.finished.reached_at);
  const Seconds own = std::max<Seconds>(Seconds(0), computed_at - std::max(slot.launched_at, last_finished_at_));
  const Seconds starved = std::min(slot.starved, own);
  last_finished_at_ = finished_at;
  return {exchange.tally,
          exchange.verdict,
          finished_at,
          {starved, own - starved, finished_at - computed_at},
          exchange.ballot.failed != 0};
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

Stepper::Exchange& Stepper::exchange_of(int64_t step) {
  return *reinterpret_cast<Exchange*>(slots_[step % lag].exchange.get());
}

void Stepper::begin_step(const Votes& votes) {
  ++begun_;
  slots_[launched_ % lag].launched_at = Clock::now();
  slots_[launched_ % lag].starved = {};
  exchange_of(launched_) = {.ballot = {.votes = votes}};
  device_.fill_with_zeros(engine_.address(engine_.plan().state.tally), sizeof(Tally));
}

std::optional<Pass> Stepper::next_pass(BatchStream& batches) {
  try {
    if (!fault_) return batches.next(slots_[launched_ % lag].starved);
  } catch (const Error& fault) {
    if (fault.code() != ExitCode::bad_data) throw;
    fail(std::current_exception());
  }
  return std::nullopt;
}

void Stepper::cast_votes() {
  Exchange& exchange = exchange_of(launched_);
  constexpr size_t start = offsetof(Tally, failed);
  const Region& tally = engine_.plan().state.tally;
  exchange.ballot.failed = fault_ ? 1 : 0;
  device_.upload(engine_.address(tally) + start, bytes_of(exchange.ballot) + start, sizeof(Tally) - start);
  collective_.start_sum(engine_.view<double>(tally));
}

// The tally is complete before any gradient, and travels with the first of them.
void Stepper::start_sums_ready_after(size_t step) {
  const Plan& plan = engine_.plan();
  for (; buckets_started_ < plan.buckets.size(); ++buckets_started_) {
    const Bucket& bucket = plan.buckets[buckets_started_];
    if (bucket.ready_after > step) return;
    if (buckets_started_ == 0) cast_votes();
    collective_.start_sum(engine_.view<float>(plan.state.sums).subspan(bucket.offset, bucket.count));
  }
}

void Stepper::end_step() {
  Exchange& exchange = exchange_of(launched_);
  const StateLayout& state = engine_.plan().state;
  device_.download(bytes_of(exchange.tally), engine_.address(state.tally), sizeof(Tally));
  device_.download(bytes_of(exchange.verdict), engine_.address(state.verdict), sizeof(Verdict));
  slots_[launched_++ % lag].finished.place();
}

void Stepper::Milestone::place() {
  fence->place();
  reached_at.reset();
  // A device that works as it is asked is there already, and now is the time to note.
  reached();
}

bool Stepper::Milestone::reached() {
  if (!reached_at && fence->passed()) reached_at = Clock::now();
  return reached_at.has_value();
}

}  // namespace hpctrain
