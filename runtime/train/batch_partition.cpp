#include "runtime/train/batch_partition.hpp"

#include <algorithm>
#include <set>

namespace hpctrain::train {

int64_t BatchPartition::steps_per_epoch() const { return drop_last ? samples / batch : ceil_div(samples, batch); }

int64_t BatchPartition::batch_size(int64_t step) const {
  return std::min(batch, samples - step % steps_per_epoch() * batch);
}

LocalBatch BatchPartition::local_batch(int64_t step) const {
  const int64_t size = batch_size(step);
  const int64_t micro_batches = ceil_div(size, micro_batch);
  const auto start_of = [&](int64_t taker) { return std::min(size, taker * micro_batches / ranks * micro_batch); };
  return {step % steps_per_epoch() * batch + start_of(rank), start_of(rank + 1) - start_of(rank)};
}

int64_t BatchPartition::largest_local_batch() const {
  return std::max(local_batch(0).count, local_batch(steps_per_epoch() - 1).count);
}

std::vector<int64_t> BatchPartition::pass_sizes(int64_t capacity) const {
  std::set<int64_t> sizes;
  for (const int64_t step : {int64_t{0}, steps_per_epoch() - 1}) {
    const int64_t count = local_batch(step).count;
    if (count >= capacity) sizes.insert(capacity);
    if (count % capacity > 0) sizes.insert(count % capacity);
  }
  return {sizes.begin(), sizes.end()};
}

std::function<std::optional<data::Request>()> BatchPartition::passes(int64_t capacity, int64_t first,
                                                                     int64_t end) const {
  if (largest_local_batch() == 0) end = first;
  return
      [partition = *this, capacity, step = first, end, taken = int64_t{0}]() mutable -> std::optional<data::Request> {
        for (; step < end; ++step, taken = 0) {
          const LocalBatch mine = partition.local_batch(step);
          if (taken == mine.count) continue;
          const data::Request request{step / partition.steps_per_epoch(), mine.first + taken,
                                      std::min(capacity, mine.count - taken)};
          taken += request.count;
          return request;
        }
        return std::nullopt;
      };
}

BatchPartition partition_validation(int64_t samples, int64_t capacity, int rank, int ranks) {
  constexpr int64_t passes_a_round = 8;
  return {
      .samples = samples, .batch = passes_a_round * capacity * ranks, .micro_batch = 1, .rank = rank, .ranks = ranks};
}

}  // namespace hpctrain::train
