#include "runtime/outputs/output_stream.hpp"

#include <algorithm>

#include "models/backends/common/precision.hpp"

namespace hpctrain::outputs {

OutputCopy::OutputCopy(const ReadyModel& model, int64_t most_items, size_t output)
    : model_(model),
      output_(output),
      elements_(model.task.graph.output_shape(output % model.task.graph.outputs.size()).elements()),
      value_bytes_(size_of(
          model.engine.plan().inference.buffers[model.engine.plan().inference.outputs.at(output).id].type.element,
          model.task.precision)),
      memory_(model.device.allocate_host(most_items * elements_ * value_bytes_)),
      copied_(model.device.make_event()) {}

void OutputCopy::start(int64_t items) {
  count_ = items * elements_;
  model_.device.download(memory_.get(), model_.engine.output(output_), count_ * value_bytes_);
  copied_->record();
}

std::span<const float> OutputCopy::wait_for_values(Waiter& waiter) {
  waiter.wait_until("the device", [this] { return has_arrived(); });
  if (value_bytes_ == sizeof(float)) return {reinterpret_cast<const float*>(memory_.get()), count_};
  widened_.resize(count_);
  models::visit_precision(model_.task.precision, [&]<typename T>(std::type_identity<T>) {
    const auto* rounded = reinterpret_cast<const T*>(memory_.get());
    std::transform(rounded, rounded + count_, widened_.begin(), [](T value) { return static_cast<float>(value); });
  });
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
      layout_(supervised_batch(0, dataset.item_target_bytes(), dataset.extra_fields())) {
  for (const auto& [first, end] : items) passes_ += ceil_div(end - first, model.capacity);
  for (Slot& slot : slots_) {
    while (slot.copies.size() < model.engine.plan().inference.outputs.size())
      slot.copies.emplace_back(model, model.capacity, slot.copies.size());
  }
  // The loader gets its buffer back before the outputs arrive.
  batches_.watch([this](const data::Batch& batch) {
    const std::span fields = batch.bytes.subspan(batch.offset(field::target));
    slots_[launched_ % slots_.size()].fields.assign(fields.begin(), fields.end());
  });
}

OutputStream::~OutputStream() {
  try {
    waiter_.wait_until("the device", [this] {
      return std::ranges::all_of(slots_,
                                 [](Slot& slot) { return std::ranges::all_of(slot.copies, &OutputCopy::has_arrived); });
    });
  } catch (const std::exception&) {  // A device that has failed works no more.
  }
}

OutputStream::Slot& OutputStream::launch(bool runs_model) {
  cluster::Seconds starved{};
  const models::Pass pass = batches_.next(starved);
  if (runs_model) model_.engine.infer(pass);
  batches_.finish();
  Slot& slot = slots_[launched_++ % slots_.size()];
  const auto [first, end] = cursor_.next();
  slot.block.first_sample = first;
  slot.block.outputs.clear();
  slot.block.fields = {slot.fields.data(), &layout_, pass.samples, end - first};
  for (size_t output = 0; runs_model && output < slot.copies.size(); ++output) slot.copies[output].start(end - first);
  return slot;
}

const OutputBlock& OutputStream::next() {
  if (launched_ == returned_) launch(true);
  if (launched_ % passes_ != 0) launch(true);
  Slot& slot = slots_[returned_++ % slots_.size()];
  for (OutputCopy& copy : slot.copies) slot.block.outputs.push_back(copy.wait_for_values(waiter_).data());
  return slot.block;
}

const OutputBlock& OutputStream::next_without_model() {
  ++returned_;
  return launch(false).block;
}

}  // namespace hpctrain::outputs
