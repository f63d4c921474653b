#include "runtime/train/stepper.hpp"

#include <cstddef>
#include <limits>

namespace hpctrain {
namespace {

template <typename T>
std::byte* bytes_of(T& record) {
  return reinterpret_cast<std::byte*>(&record);
}

}  // namespace

Stepper::Stepper(Engine& engine, Device& device, Collective& collective, Monitor& monitor)
    : engine_(engine), device_(device), collective_(collective), monitor_(monitor) {
  for (Slot& slot : slots_) {
    slot.exchange = device.allocate_host(sizeof(Exchange));
    slot.fence = device.make_fence();
  }
}

void Stepper::launch_training(BatchStream& batches, int64_t samples, const Rates& rates) {
  begin_step();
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
  collective_.join();
  engine_.update();
  end_step();
}

void Stepper::launch_validation(BatchStream& batches, int64_t samples) {
  begin_step();
  while (samples > 0) {
    const std::optional<Pass> pass = next_pass(batches);
    if (!pass) break;
    samples -= pass->samples;
    engine_.infer(*pass);
    batches.finish();
  }
  cast_votes();
  collective_.join();
  end_step();
}

Outcome Stepper::collect() {
  const Exchange& exchange = exchange_of(collected_);
  Slot& slot = slots_[collected_++ % lag];
  monitor_.wait_until("the device and the other ranks' gradients", [this, &slot] {
    collective_.poll();
    return has_finished(slot);
  });
  return {exchange.tally, exchange.verdict, *slot.finished_at, exchange.votes.failed != 0};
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

void Stepper::begin_step() {
  exchange_of(launched_) = {};
  device_.fill_with_zeros(engine_.address(engine_.plan().state.tally), sizeof(Tally));
}

std::optional<Pass> Stepper::next_pass(BatchStream& batches) {
  try {
    if (!fault_) return batches.next();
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
  exchange.votes.failed = fault_ ? 1 : 0;
  device_.upload(engine_.address(tally) + start, bytes_of(exchange.votes) + start, sizeof(Tally) - start);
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
  Slot& slot = slots_[launched_++ % lag];
  slot.fence->place();
  slot.finished_at.reset();
  // A device that works as it is asked has finished already, and now is the time to note.
  for (int64_t step = collected_; step < launched_; ++step) has_finished(slots_[step % lag]);
}

bool Stepper::has_finished(Slot& slot) {
  if (!slot.finished_at && slot.fence->passed()) slot.finished_at = Clock::now();
  return slot.finished_at.has_value();
}

}  // namespace hpctrain
