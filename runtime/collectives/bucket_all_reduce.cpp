#include "runtime/collectives/bucket_all_reduce.hpp"

#include <algorithm>

#include "models/backends/device.hpp"

namespace hpctrain::collectives {

void start_bucket_all_reduce(Collective& collective, const models::Plan& plan, const models::Bucket& bucket,
                             float* values, std::byte* rounded) {
  const std::span<float> all(values, bucket.count);
  if (plan.state.rounded_gradients.bytes == 0) return collective.start_all_reduce(all);
  const int64_t gradients = std::min(bucket.count, plan.tensors.trained_size() - bucket.offset);
  collective.start_rounded_all_reduce(all.first(gradients), rounded);
  collective.start_all_reduce(all.subspan(gradients));
}

void warm_up_buckets(const models::Plan& plan, Collective& collective, models::Device& device,
                     cluster::MpiGroup& ranks) {
  size_t bytes = 0;
  for (const models::Bucket& bucket : plan.buckets) bytes = std::max(bytes, bucket.count * sizeof(float));
  // The model would not fit either, and sizing it gives the clearer error.
  if (cluster::on_any_rank(ranks, device.free_memory() < 2 * bytes)) return;
  const Memory values = device.allocate(bytes);
  const Memory rounded = device.allocate(bytes / 2);
  const auto event = device.make_event();
  device.fill_with_zeros(values.get(), bytes);
  ranks.barrier();
  try {
    for (const models::Bucket& bucket : plan.buckets) {
      start_bucket_all_reduce(collective, plan, bucket, reinterpret_cast<float*>(values.get()), rounded.get());
      collective.join();
    }
    event->record();
    ranks.monitor().wait_until("the first all-reduce of the gradients' size", [&] {
      collective.poll();
      return event->query();
    });
  } catch (const Error& fault) {
    // The other ranks are in an all-reduce that this rank will never join.
    ranks.monitor().abort_job({ExitCode::unavailable, fault.what(), fault.advice()});
  }
}

}  // namespace hpctrain::collectives
