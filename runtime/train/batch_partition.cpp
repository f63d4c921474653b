#include "runtime/train/batch_partition.hpp"

#include <algorithm>
#include <set>

namespace hpctrain::train {
namespace {

/// Divides `items` among `takers` in order, so that no two differ by more than one.
struct EvenSplit {
  int64_t start_of(int64_t taker) const { return taker * items / takers; }
  int64_t count_of(int64_t taker) const { return start_of(taker + 1) - start_of(taker); }
  int64_t taker_of(int64_t item) const { return ((item + 1) * takers - 1) / items; }

  int64_t items, takers;
};

/// How a batch is cut into a part for each rank, or for each sample if those are fewer. No part spans two
/// micro-batches.
class Parts {
 public:
  Parts(int64_t batch, int64_t micro_batch, int ranks)
      : micro_batch_(micro_batch),
        before_last_(ceil_div(batch, micro_batch) - 1),
        last_size_(batch - before_last_ * micro_batch),
        count_(std::min<int64_t>(ranks, batch)) {}

  /// Whether there are more parts than micro-batches. The other functions need that.
  bool are_shared() const { return count_ > before_last_ + 1; }
  int64_t count() const { return count_; }

  /// Returns the least that the largest part can be.
  int64_t largest() const {
    int64_t enough = micro_batch_;
    for (int64_t too_few = 0; enough - too_few > 1;) {
      const int64_t size = (enough + too_few) / 2;
      (before_last_ * ceil_div(micro_batch_, size) + ceil_div(last_size_, size) <= count_ ? enough : too_few) = size;
    }
    return enough;
  }

  /// Returns positions in the batch.
  LocalBatch of_rank(int rank, int ranks) const {
    models::MicroBatchShare share{.micro_batches = before_last_ + 1, .parts = count_};
    const EvenSplit among_ranks{count_, ranks};
    if (among_ranks.count_of(rank) == 0) return {0, 0, share};
    share.part = among_ranks.start_of(rank);

    // The last micro-batch, which may be short, has only the parts that it needs or that the others have no samples
    // for.
    const int64_t of_last = std::max(ceil_div(last_size_, largest()), count_ - before_last_ * micro_batch_);
    const EvenSplit among_others{count_ - of_last, before_last_};
    const bool in_last = share.part >= among_others.items;
    share.micro_batch = in_last ? before_last_ : among_others.taker_of(share.part);
    share.first_part = in_last ? among_others.items : among_others.start_of(share.micro_batch);
    share.end_part = in_last ? count_ : among_others.start_of(share.micro_batch + 1);
    share.samples = in_last ? last_size_ : micro_batch_;

    const EvenSplit samples{share.samples, share.end_part - share.first_part};
    const int64_t place = share.part - share.first_part;
    return {share.micro_batch * micro_batch_ + samples.start_of(place), samples.count_of(place), share};
  }

 private:
  int64_t micro_batch_;
  int64_t before_last_;  // micro-batches
  int64_t last_size_;
  int64_t count_;
};

}  // namespace

int64_t BatchPartition::steps_per_epoch() const { return drop_last ? samples / batch : ceil_div(samples, batch); }

int64_t BatchPartition::batch_size(int64_t step) const {
  return std::min(batch, samples - step % steps_per_epoch() * batch);
}

LocalBatch BatchPartition::local_batch(int64_t step) const {
  const int64_t size = batch_size(step);
  const int64_t first = step % steps_per_epoch() * batch;
  if (const Parts parts(size, micro_batch, ranks); parts.are_shared()) {
    LocalBatch part = parts.of_rank(rank, ranks);
    part.first += first;
    return part;
  }
  const EvenSplit micro_batches{ceil_div(size, micro_batch), ranks};
  const auto start_of = [&](int64_t taker) { return std::min(size, micro_batches.start_of(taker) * micro_batch); };
  return {first + start_of(rank), start_of(rank + 1) - start_of(rank)};
}

int64_t BatchPartition::largest_local_batch() const {
  return std::max(local_batch(0).count, local_batch(steps_per_epoch() - 1).count);
}

// A short batch has no more micro-batches than a full one, so it needs no more.
int64_t BatchPartition::least_capacity() const {
  const Parts parts(batch_size(0), micro_batch, ranks);
  return parts.are_shared() ? parts.largest() : std::min(micro_batch, batch_size(0));
}

int64_t BatchPartition::most_parts() const {
  for (const int64_t step : {int64_t{0}, steps_per_epoch() - 1}) {
    if (const Parts parts(batch_size(step), micro_batch, ranks); parts.are_shared()) return parts.count();
  }
  return 0;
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

int64_t batch_norm_micro_batch(int64_t batch) {
  constexpr int64_t largest = 16;
  return ceil_div(batch, ceil_div(batch, largest));
}

BatchPartition partition_validation(int64_t samples, int64_t capacity, int rank, int ranks) {
  constexpr int64_t passes_a_round = 8;
  return {
      .samples = samples, .batch = passes_a_round * capacity * ranks, .micro_batch = 1, .rank = rank, .ranks = ranks};
}

}  // namespace hpctrain::train
