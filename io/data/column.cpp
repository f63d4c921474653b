#include "io/data/column.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <utility>

#include "core/text.hpp"

namespace hpctrain {
namespace {

/// Whether each sample's values follow each other in the array, as they do when N is first.
bool has_whole_rows(const Shard& shard) {
  const auto& shape = shard.array.shape;
  return std::all_of(shape.begin(), shape.begin() + shard.sample_axis.value_or(0),
                     [](int64_t size) { return size == 1; });
}

/// HDF5 keeps all sources of a virtual dataset open, and reads one that it cannot open as fill values.
void allow_for_sources(const StoredArray& array) {
  const size_t needed = 4 * array.source_files + 256;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (array.source_files == 0 || limit.rlim_cur >= needed) return;
  limit.rlim_cur = needed;
  if (setrlimit(RLIMIT_NOFILE, &limit) == 0) return;
  throw Error(ExitCode::unavailable,
              fmt::format("{}: its {} may need {} open files, but the limit is {}", place_of(array),
                          counted(static_cast<int64_t>(array.source_files), "source file"), needed, limit.rlim_max),
              "Name the source files themselves instead of the virtual dataset, or have `ulimit -Hn` raised.");
}

/// A job has four columns with two readers each, and leaves half of its descriptors to MPI and NCCL.
size_t open_files_allowed(const std::vector<Shard>& shards, size_t most) {
  const StoredArray& widest = std::max_element(shards.begin(), shards.end(), [](const Shard& a, const Shard& b) {
                                return a.array.source_files < b.array.source_files;
                              })->array;
  allow_for_sources(widest);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<size_t>(limit.rlim_cur / 16 / (1 + widest.source_files), 1, std::min(shards.size(), most));
}

/// For small samples a system call costs several times the copy. But mapped pages count towards a job's memory, and
/// all of a mapping towards RLIMIT_AS, which Grid Engine's h_vmem sets.
size_t shards_to_map(const std::vector<Shard>& shards) {
  constexpr int64_t largest_sample = 16 << 10;
  constexpr size_t most_mappings = 4096;
  int64_t budget = int64_t{1} << 30;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  if (limit.rlim_cur != RLIM_INFINITY) budget = std::min(budget, static_cast<int64_t>(limit.rlim_cur / 64));
  size_t count = 0;
  for (const Shard& shard : shards) {
    const int64_t sample_bytes = product(shard.sample_shape()) * shard.array.type.bytes;
    budget -= shard.rows() * sample_bytes;
    if (sample_bytes > largest_sample || budget < 0 || count == most_mappings) break;
    ++count;
  }
  return count;
}

}  // namespace

Column::Column(std::vector<Shard> shards)
    : shards_(std::move(shards)),
      sample_elements_(product(shards_.front().sample_shape())),
      direct_(open_files_allowed(shards_, 1024), shards_to_map(shards_)),
      library_(open_files_allowed(shards_, 64)) {}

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
      direct_.read(rows.shard, array, rows.first * row_bytes, {values, rows.count * row_bytes});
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
