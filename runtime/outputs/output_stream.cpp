#include "runtime/outputs/output_stream.hpp"

#include <algorithm>

#include "core/small_floats.hpp"

namespace hpctrain::outputs {

OutputCopy::OutputCopy(const ReadyModel& model, int64_t most_items)
    : model_(model),
      value_bytes_(model.task.precision == Precision::bf16 ? sizeof(BFloat16) : sizeof(float)),
      memory_(model.device.allocate_host(most_items * model.task.graph.output_shape().elements() * value_bytes_)),
      copied_(model.device.make_event()) {}

void OutputCopy::start(int64_t items) {
  count_ = items * model_.task.graph.output_shape().elements();
  model_.device.download(memory_.get(), model_.engine.output(), count_ * value_bytes_);
  copied_->record();
}

std::span<const float> OutputCopy::wait_for_values(Waiter& waiter) {
  waiter.wait_until("the device", [this] { return has_arrived(); });
  if (value_bytes_ == sizeof(float)) return {reinterpret_cast<const float*>(memory_.get()), count_};
  const auto* rounded = reinterpret_cast<const BFloat16*>(memory_.get());
  widened_.resize(count_);
  std::transform(rounded, rounded + count_, widened_.begin(), [](BFloat16 value) { return static_cast<float>(value); });
  return widened_;
}

IndexRange OutputStream::Cursor::next() {
  const auto [first, end] = items[range];
  const IndexRange pass{first + taken, std::min(end, first + taken + capacity)};
  taken = pass.end == end ? 0 : pass.end - first;
  if (taken == 0) range = (range + 1) % items.size();
  return pass;
}

OutputStream::OutputStream(const data::Dataset& dataset, const data::Sampler* sampler, const IndexRanges& items,
                           const ReadyModel& model, Waiter& waiter)
    : model_(model),
      waiter_(waiter),
      cursor_{items, model.capacity},
      batches_(
          dataset,
          {.shuffle = config::Shuffle::none, .largest_count = model.capacity, .sampler = sampler, .pads_batches = true},
          [ahead = cursor_]() mutable -> std::optional<data::Request> {
            if (ahead.items.empty()) return std::nullopt;
            const auto [first, end] = ahead.next();
            return data::Request{0, first, end - first};
          },
          model.device, model.feeder, waiter),
      copies_{OutputCopy(model, model.capacity), OutputCopy(model, model.capacity)} {
  for (const auto& [first, end] : items) passes_ += ceil_div(end - first, model.capacity);
}

OutputStream::~OutputStream() {
  try {
    waiter_.wait_until("the device", [this] { return std::ranges::all_of(copies_, &OutputCopy::has_arrived); });
  } catch (const std::exception&) {  // A device that has failed works no more.
  }
}

void OutputStream::launch() {
  cluster::Seconds starved{};
  model_.engine.infer(batches_.next(starved));
  batches_.finish();
  const size_t slot = launched_++ % copies_.size();
  in_flight_[slot] = cursor_.next();
  copies_[slot].start(in_flight_[slot].end - in_flight_[slot].first);
}

OutputStream::Outputs OutputStream::next() {
  if (launched_ == returned_) launch();
  if (launched_ % passes_ != 0) launch();
  const size_t slot = returned_++ % copies_.size();
  return {in_flight_[slot], copies_[slot].wait_for_values(waiter_)};
}

}  // namespace hpctrain::outputs
