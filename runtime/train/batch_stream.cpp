#include "runtime/train/batch_stream.hpp"

#include "runtime/telemetry/named_range.hpp"

namespace hpctrain::train {

BatchStream::BatchStream(const data::Dataset& dataset, data::LoaderOptions options,
                         std::function<std::optional<data::Request>()> requests, models::Device& device,
                         models::Feeder& feeder, Waiter& waiter)
    : device_(device),
      feeder_(feeder),
      waiter_(waiter),
      loader_(dataset, options, std::move(requests), device, device),
      events_(options.buffers) {
  for (auto& event : events_) event = device.make_event();
}

models::Pass BatchStream::next(cluster::Seconds& starved) {
  release_finished();
  const data::Batch batch = ahead_.empty() ? take(starved) : ahead_.front();
  if (!ahead_.empty()) ahead_.pop_front();
  return {batch.size, feeder_.feed(batch.bytes), batch.layout};
}

void BatchStream::look_ahead(int64_t samples, cluster::Seconds& starved,
                             const std::function<void(const data::Batch&)>& visit) {
  release_finished();
  for (; samples > 0; samples -= ahead_.back().request.count) visit(ahead_.emplace_back(take(starved)));
}

data::Batch BatchStream::take(cluster::Seconds& starved) {
  std::optional<data::Batch> batch = loader_.try_take();
  if (!batch) {
    const telemetry::NamedRange range(device_, "wait for data");
    auto busy_until = cluster::Clock::now();
    const auto arrived = [&] {
      if (released_ < finished_) busy_until = cluster::Clock::now();
      release_finished();
      batch = loader_.try_take();
      return batch.has_value();
    };
    waiter_.wait_until(
        finished_ - released_ + std::ssize(ahead_) == std::ssize(events_) ? "the device" : "data from storage",
        std::cref(arrived));
    starved += cluster::time_since(busy_until);
  }
  if (watcher_) watcher_(*batch);
  return std::move(*batch);
}

void BatchStream::finish() { event_of(finished_++).record(); }

void BatchStream::blank(const models::Pass& earlier) {
  device_.fill_with_zeros(const_cast<std::byte*>(earlier.batch), earlier.layout->bytes(earlier.samples));
}

void BatchStream::release_finished() {
  for (; released_ < finished_ && event_of(released_).query(); ++released_) loader_.release_oldest();
}

}  // namespace hpctrain::train
