#include "io/data/column.hpp"

#include <sys/resource.h>

#include <algorithm>
#include <utility>

namespace hpctrain {
namespace {

/// Whether each sample's values follow each other in the array, as they do when N is first.
bool has_whole_rows(const Shard& shard) {
  const auto& shape = shard.array.shape;
  return std::all_of(shape.begin(), shape.begin() + shard.sample_axis.value_or(0),
                     [](int64_t size) { return size == 1; });
}

/// A job has four columns with two readers each, and leaves at least half of its descriptors to MPI and NCCL.
size_t open_files_allowed(size_t shards, size_t most) {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<size_t>(limit.rlim_cur / 16, 1, std::min(shards, most));
}

}  // namespace

Column::Column(std::vector<Shard> shards)
    : shards_(std::move(shards)),
      sample_elements_(product(shards_.front().sample_shape())),
      direct_(open_files_allowed(shards_.size(), 1024)),
      library_(open_files_allowed(shards_.size(), 64)) {}

void Column::read(const Rows& rows, ElementType type, std::byte* values) const {
  const Shard& shard = shards_[rows.shard];
  const StoredArray& array = shard.array;
  const size_t row_bytes = sample_elements_ * array.type.bytes;
  try {
    if (!has_whole_rows(shard)) {
      for (int64_t row = 0; row < rows.count; ++row) {
        library_.read(rows.shard, shard, rows.first + row, 1, values + row * row_bytes);
      }
    } else if (array.offset) {
      direct_.read(rows.shard, array, *array.offset + rows.first * row_bytes, {values, rows.count * row_bytes});
    } else {
      library_.read(rows.shard, shard, rows.first, rows.count, values);
    }
  } catch (const Error& fault) {
    throw data_fault(shard, rows.first, std::string("cannot read it: ") + fault.what(),
                     "Check the storage, and that the file is whole and nothing changes it during the job.");
  }
  widen_in_place(values, rows.count * sample_elements_, array.type, type);
}

}  // namespace hpctrain
