#include "io/data/storage/row_reader.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <limits>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "io/data/worker_pool.hpp"

namespace hpctrain::data {
namespace {

/// HDF5 keeps all sources of a virtual dataset open, and reads one that it cannot open as fill values.
void allow_for_sources(const StoredArray& array) {
  const size_t needed = 4 * array.sources.size() + 256;
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  if (array.sources.empty() || limit.rlim_cur >= needed) return;
  limit.rlim_cur = needed;
  if (setrlimit(RLIMIT_NOFILE, &limit) == 0) return;
  throw Error(ExitCode::unavailable,
              fmt::format("{}: its {} may need {} open files, but the limit is {}", place_of(array),
                          counted(std::ssize(array.sources), "source file"), needed, limit.rlim_max),
              "Name the source files themselves instead of the virtual dataset, or have `ulimit -Hn` raised.");
}

/// A job has four columns with two readers each, and leaves half of its descriptors to MPI and NCCL.
size_t open_files_allowed(const std::vector<Shard>& shards, size_t most) {
  const StoredArray& widest = std::max_element(shards.begin(), shards.end(), [](const Shard& a, const Shard& b) {
                                return a.array.sources.size() < b.array.sources.size();
                              })->array;
  allow_for_sources(widest);
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return std::clamp<size_t>(limit.rlim_cur / 16 / (1 + widest.sources.size()), 1, std::min(shards.size(), most));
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
    if (!shard.array.offset || !shard.has_whole_rows()) break;
    if (sample_bytes > largest_sample || budget < 0 || count == most_mappings) break;
    ++count;
  }
  return count;
}

/// The memory is valid until the thread's next call.
std::span<std::byte> scratch_values(size_t bytes) {
  thread_local std::vector<std::byte> values;
  if (values.size() < bytes) values.resize(bytes);
  return {values.data(), bytes};
}

Box first_chunk(const StoredArray& array, const Box& wanted) {
  Box chunk{wanted.corner, array.chunk};
  for (size_t axis = 0; axis < chunk.sizes.size(); ++axis) chunk.corner[axis] -= chunk.corner[axis] % chunk.sizes[axis];
  return chunk;
}

int64_t number_of_chunk(const StoredArray& array, const Box& chunk) {
  int64_t number = 0;
  for (size_t axis = 0; axis < chunk.sizes.size(); ++axis)
    number = number * ceil_div(array.shape[axis], chunk.sizes[axis]) + chunk.corner[axis] / chunk.sizes[axis];
  return number;
}

/// Calls `use(chunk)` for each chunk that `wanted` overlaps. If they are much work, idle threads share it.
template <typename Use>
void for_each_chunk(const StoredArray& array, const Box& wanted, const Use& use) {
  constexpr int64_t bytes_a_task = 128 << 10;
  Box first = first_chunk(array, wanted);
  const auto along = [&](size_t axis) {
    return ceil_div(wanted.corner[axis] + wanted.sizes[axis] - first.corner[axis], first.sizes[axis]);
  };
  int64_t count = 1;
  for (size_t axis = 0; axis < first.sizes.size(); ++axis) count *= along(axis);
  const int64_t each = ceil_div(bytes_a_task, product(first.sizes) * array.type.bytes);
  const auto use_from = [&](Box& chunk) {
    for (int64_t left = each; use(chunk), --left > 0 && next_cell(chunk, wanted);) continue;
  };
  if (count <= each) return use_from(first);
  const auto task = [&](int64_t number) {
    Box chunk = first;
    int64_t rest = number * each;
    for (size_t axis = chunk.sizes.size(); axis-- > 0; rest /= along(axis))
      chunk.corner[axis] += rest % along(axis) * chunk.sizes[axis];
    use_from(chunk);
  };
  WorkerPool::fork(ceil_div(count, each), std::cref(task));
}

Box whole_array(const StoredArray& array) { return {std::vector<int64_t>(array.shape.size()), array.shape}; }

/// Returns the first of the equal runs of plain values in which to read `wanted` out of `stored`. Longer runs take in
/// values that are not wanted, and save system calls.
Box first_run(const Box& stored, const Box& wanted, int64_t value_bytes) {
  constexpr int64_t bytes_worth_a_call = 8 << 10;
  constexpr int64_t longest_run = 8 << 20;
  Box run{wanted.corner, std::vector<int64_t>(wanted.sizes.size(), 1)};
  Box best;
  double least_cost = std::numeric_limits<double>::infinity();
  auto calls = static_cast<double>(product(wanted.sizes));
  for (size_t axis = run.sizes.size(); axis-- > 0;) {
    run.sizes[axis] = wanted.sizes[axis];
    calls /= static_cast<double>(wanted.sizes[axis]);
    const int64_t bytes = product(run.sizes) * value_bytes;
    if (bytes > longest_run && !best.sizes.empty()) break;
    if (const double cost = calls * static_cast<double>(bytes + bytes_worth_a_call); cost < least_cost) {
      least_cost = cost;
      best = run;
    }
    run.corner[axis] = stored.corner[axis];
    run.sizes[axis] = stored.sizes[axis];
  }
  return best;
}

}  // namespace

RowReader::RowReader(const std::vector<Shard>& shards, int readers, bool may_map)
    : shards_(shards),
      mapped_(may_map ? shards_to_map(shards) : 0),
      direct_(open_files_allowed(shards, 1024), mapped_),
      library_(open_files_allowed(shards, 64)),
      chunks_(readers) {}

void RowReader::read(const Rows& rows, std::byte* samples) {
  const Shard& shard = shards_[rows.shard];
  const StoredArray& array = shard.array;
  const size_t row_bytes = shard.sample_elements() * array.type.bytes;
  if (rows.box) {
    read_box(rows.shard, *rows.box, samples);
  } else if (array.offset && shard.has_whole_rows()) {
    direct_.read(rows.shard, array, rows.first * row_bytes, {samples, rows.count * row_bytes});
  } else if (!array.own_chunks) {
    read_through_library(rows, samples);
  } else if (shard.sample_axis && shard.has_plain_rows()) {
    array.places.empty() ? read_through_library(rows, samples) : read_from_plain_chunks(rows, samples);
  } else {
    read_from_chunks(rows, samples);
  }
}

void RowReader::read_from_plain_chunks(const Rows& rows, std::byte* samples) {
  const Shard& shard = shards_[rows.shard];
  const size_t row_bytes = shard.sample_elements() * shard.array.type.bytes;
  const int64_t chunk_rows = shard.array.chunk[shard.sample_axis.value_or(0)];
  for (int64_t row = rows.first, end = row + rows.count; row < end;) {
    const int64_t count = std::min(end - row, chunk_rows - row % chunk_rows);
    direct_.read_file(rows.shard, shard.array,
                      shard.array.places[row / chunk_rows].offset + row % chunk_rows * row_bytes,
                      {samples + (row - rows.first) * row_bytes, count * row_bytes});
    row += count;
  }
}

void RowReader::read_from_chunks(const Rows& rows, std::byte* samples) {
  const Shard& shard = shards_[rows.shard];
  const Box wanted = box_of_rows(shard, rows.first, rows.count);
  const size_t chunk_bytes = product(shard.array.chunk) * shard.array.type.bytes;
  for_each_chunk(shard.array, wanted, [&](const Box& chunk) {
    if (chunk == wanted && shard.has_whole_rows()) return decode(rows.shard, chunk, {samples, chunk_bytes});
    const std::span<std::byte> values = scratch_values(chunk_bytes);
    decode(rows.shard, chunk, values);
    copy_to_samples(shard, chunk, values.data(), wanted, samples);
  });
}

void RowReader::read_through_library(const Rows& rows, std::byte* samples) {
  const Shard& shard = shards_[rows.shard];
  const Box wanted = box_of_rows(shard, rows);
  if (shard.has_whole_rows()) return library_.read(rows.shard, shard.array, wanted, samples);
  std::byte* values = scratch_values(product(wanted.sizes) * shard.array.type.bytes).data();
  library_.read(rows.shard, shard.array, wanted, values);
  copy_to_samples(shard, wanted, values, wanted, samples);
}

void RowReader::read_box(size_t shard, const Box& wanted, std::byte* values) {
  const StoredArray& array = shards_[shard].array;
  if (!array.values.empty()) {
    return copy_to_samples(shards_[shard], whole_array(array), reinterpret_cast<const std::byte*>(array.values.data()),
                           wanted, values);
  }
  if (array.offset) return read_plain_box(shard, whole_array(array), *array.offset, wanted, values);
  if (!array.own_chunks) return library_.read(shard, array, wanted, values);
  const size_t chunk_bytes = product(array.chunk) * array.type.bytes;
  std::atomic<size_t> shared_bytes = 0;
  for_each_chunk(array, wanted, [&](const Box& chunk) {
    const int64_t number = number_of_chunk(array, chunk);
    if (array.filters.empty() && !array.places.empty()) {
      read_plain_box(shard, chunk, array.places[number].offset, wanted, values);
    } else if (!keeps_chunks_ && intersection(chunk, wanted) == intersection(chunk, whole_array(array))) {
      const std::span<std::byte> decoded = scratch_values(chunk_bytes);
      decode(shard, chunk, decoded);
      copy_to_samples(shards_[shard], chunk, decoded.data(), wanted, values);
    } else {
      // The next box is often a neighbour, which needs the same chunks and as many others.
      chunks_.make_room_for(2 * (shared_bytes += chunk_bytes));
      const auto decoded = chunks_.get({shard, number}, chunk_bytes, [&](std::byte* room) {
        decode(shard, chunk, {room, chunk_bytes});
      });
      copy_to_samples(shards_[shard], chunk, decoded.get(), wanted, values);
    }
  });
}

void RowReader::read_plain_box(size_t shard, const Box& stored, uint64_t offset, const Box& wanted, std::byte* values) {
  const StoredArray& array = shards_[shard].array;
  const Box part = intersection(stored, wanted);
  Box run = first_run(stored, part, array.type.bytes);
  const std::span<std::byte> bytes = scratch_values(product(run.sizes) * array.type.bytes);
  do {
    int64_t place = 0;
    for (size_t axis = 0; axis < run.sizes.size(); ++axis)
      place = place * stored.sizes[axis] + run.corner[axis] - stored.corner[axis];
    direct_.read_file(shard, array, offset + place * array.type.bytes, bytes);
    copy_to_samples(shards_[shard], run, bytes.data(), wanted, values);
  } while (next_cell(run, part));
}

void RowReader::decode(size_t shard, const Box& chunk, std::span<std::byte> values) {
  const StoredArray& array = shards_[shard].array;
  thread_local std::vector<std::byte> stored;
  ChunkPlace place;
  if (array.places.empty()) {
    place = library_.read_chunk(shard, array, chunk.corner, stored);
  } else {
    place = array.places[number_of_chunk(array, chunk)];
    if (stored.size() < place.bytes) stored.resize(place.bytes);
    direct_.read_file(shard, array, place.offset, {stored.data(), place.bytes});
  }
  decode_chunk(array.filters, place.skipped_filters, {stored.data(), place.bytes}, values);
}

}  // namespace hpctrain::data
