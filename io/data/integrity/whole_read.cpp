#include "io/data/integrity/whole_read.hpp"

#include <algorithm>
#include <numeric>

#include "io/data/index/stored_array.hpp"
#include "io/data/sampling/reading_plan.hpp"
#include "io/data/shared_work.hpp"
#include "io/data/volumes/volumes.hpp"

namespace hpctrain::data {
namespace {

constexpr int64_t bytes_read_at_once = 1 << 20;

int64_t delivered_bytes(const Dataset& dataset, size_t shard) {
  const int64_t targets = dataset.target_shards().empty() ? 0 : dataset.target_shards()[shard].sample_elements();
  return dataset.input_shards()[shard].sample_elements() * static_cast<int64_t>(size_of(dataset.input_format().type)) +
         4 * targets + (dataset.volumes() ? 0 : static_cast<int64_t>(bytes_of(dataset.extra_fields())));
}

int64_t rows_that_take(int64_t bytes, const Dataset& dataset, size_t shard) {
  return round_up(ceil_div(bytes, delivered_bytes(dataset, shard)), dataset.input_shards()[shard].block_rows());
}

/// Of large data it reads only the start of evenly spread samples, and counts those that it read whole.
int64_t check_volumes(const Volumes& volumes, RankGroup& ranks) {
  constexpr int64_t most_pieces = 256;
  double positions = 0;
  for (const VolumeRun& run : volumes.runs()) positions += static_cast<double>(run.count) * run.extent.volume();
  const bool whole = positions * static_cast<double>(sizeof(float) * volumes.input_channels()) <= small_data_bytes;
  const int64_t count = whole ? volumes.size() : std::min(volumes.size(), most_pieces / 2);
  const std::vector<int> read_whole = share_work(ranks, count, [&](int64_t task) -> int {
    int64_t pieces = 0;
    const auto goes_on = [&] {
      ranks.note_progress();
      return whole || ++pieces <= most_pieces / count;
    };
    return volumes.hash(task * volumes.size() / count, goes_on).has_value();
  });
  return std::ranges::count(read_whole, 1);
}

}  // namespace

std::vector<ShardRange> cut_into_ranges(const Dataset& dataset, int64_t bytes) {
  const RowSelection& selection = dataset.selection();
  std::vector<ShardRange> ranges;
  int64_t row = 0;
  for (size_t shard = 0; shard < dataset.input_shards().size(); ++shard) {
    const int64_t step = rows_that_take(bytes, dataset, shard);
    for (const int64_t end = row + dataset.input_shards()[shard].rows(); row < end;) {
      const int64_t first = selection.samples_before(row);
      row = std::min(end, row + step);
      if (const int64_t count = selection.samples_before(row) - first; count > 0)
        ranges.push_back({shard, {first, count}});
    }
  }
  return ranges;
}

int64_t RangeReader::samples_at_once(size_t shard) const { return rows_that_take(bytes_read_at_once, dataset_, shard); }

void RangeReader::read(SampleRange samples) {
  numbers_.resize(samples.count);
  std::iota(numbers_.begin(), numbers_.end(), samples.first);
  inputs_.resize(samples.count * dataset_.input_format().sample_bytes());
  targets_.resize(samples.count * dataset_.target_bytes());
  dataset_.read(numbers_, inputs_.data(), targets_.data());
}

int64_t check_samples(const Dataset& dataset, RankGroup& ranks) {
  if (dataset.volumes()) return check_volumes(*dataset.volumes(), ranks);
  const auto small = static_cast<int64_t>(small_data_bytes);
  const int64_t input_bytes = dataset.size() * static_cast<int64_t>(dataset.input_format().sample_bytes());
  // Larger data gets larger ranges, which keeps their list short, and only the start of each is read.
  const bool whole = input_bytes <= small;
  const int64_t spacing = whole ? bytes_read_at_once : dataset.size() * delivered_bytes(dataset, 0) / 256;
  const std::vector<ShardRange> ranges = cut_into_ranges(dataset, spacing);
  RangeReader reader(dataset);
  const int64_t each = reader.samples_at_once(0) * delivered_bytes(dataset, 0);
  const int64_t count = whole ? std::ssize(ranges) : std::min(std::ssize(ranges), ceil_div(small, each));
  const std::vector<int64_t> counts = share_work(ranks, count, [&](int64_t task) {
    const auto& [shard, samples] = ranges[task * std::ssize(ranges) / count];
    const SampleRange read{samples.first, std::min(samples.count, reader.samples_at_once(shard))};
    reader.read(read);
    return read.count;
  });
  return std::accumulate(counts.begin(), counts.end(), int64_t{0});
}

}  // namespace hpctrain::data
