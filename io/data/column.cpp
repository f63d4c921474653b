#include "io/data/column.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/shape.hpp"
#include "io/data/conventions/unpacking.hpp"
#include "io/data/shared_work.hpp"
#include "io/data/storage/box_copy.hpp"
#include "io/data/worker_pool.hpp"

namespace hpctrain::data {

Column::Column(std::vector<Shard> shards, int readers, std::optional<double> fill, bool may_map)
    : shards_(std::move(shards)),
      sample_elements_(product(shards_.front().sample_shape())),
      fill_(fill.value_or(std::numeric_limits<double>::quiet_NaN())),
      readers_(readers),
      reader_(std::in_place, shards_, readers, may_map),
      cache_(readers) {
  for (size_t shard = 0; shard < shards_.size(); ++shard) {
    block_rows_.push_back(shards_[shard].block_rows());
    starts_.push_back(starts_.back() + shards_[shard].rows() * row_bytes(shard));
  }
}

void Column::read(const Rows& rows, ElementType type, std::byte* values) const {
  read_unchecked(rows, type, values);
  const Shard& shard = shards_[rows.shard];
  if (!shard.array.has_wide_integers()) return;
  const auto* numbers = reinterpret_cast<const double*>(values);
  const auto* end = numbers + values_in(rows);
  const auto* inexact = std::find(numbers, end, std::numeric_limits<double>::infinity());
  if (inexact != end) throw inexact_integer(shard, rows.first + (inexact - numbers) / shard.sample_elements());
}

void Column::read_unchecked(const Rows& rows, ElementType type, std::byte* values) const {
  const Shard& shard = shards_[rows.shard];
  read_stored(rows, values);
  // Composed rows are unpacked already.
  if (shard.composed.rows && std::isnan(fill_)) return widen_in_place(values, values_in(rows), shard.array.type, type);
  unpack_rows(shard, rows, type, fill_, values);
  if (shard.axis_order.empty() || rows.box) return;
  thread_local std::vector<std::byte> stored;
  const size_t width = as_stored(type).bytes;
  stored.assign(values, values + values_in(rows) * width);
  transpose_samples(shard, rows.count, width, stored.data(), values);
}

void Column::read_stored(const Rows& rows, std::byte* values) const {
  if (const ComposedShard& composed = shards_[rows.shard].composed; composed.rows && !held_)
    return composed.rows->read(rows, values);
  try {
    if (held_) {
      const size_t bytes = row_bytes(rows.shard);
      const std::byte* stored = held_.get() + starts_[rows.shard] + rows.first * bytes;
      const Shard& shard = shards_[rows.shard];
      if (rows.box) return copy_to_samples(shard, box_of_rows(shard, rows.first, 1), stored, *rows.box, values);
      fork_copy(stored, rows.count * bytes, values);
    } else if (block_rows_[rows.shard] == 1 || rows.box) {
      reader_->read(rows, values);
    } else {
      read_by_blocks(rows, values);
    }
  } catch (const Error& fault) {
    throw data_fault(shards_[rows.shard], rows.first, std::string("cannot read it: ") + fault.what(),
                     "Check the storage, and that the file is whole and nothing changes it during the job.");
  }
}

void Column::read_by_blocks(const Rows& rows, std::byte* values) const {
  const size_t bytes = row_bytes(rows.shard);
  const int64_t block_rows = block_rows_[rows.shard];
  for (int64_t row = rows.first, end = row + rows.count; row < end;) {
    const int64_t start = row - row % block_rows;
    const Rows block{rows.shard, start, std::min(block_rows, shards_[rows.shard].rows() - start)};
    const int64_t count = std::min(end, start + block.count) - row;
    if (count == block.count) {
      reader_->read(block, values);
    } else {
      const auto cached =
          cache_.get({rows.shard, start}, block.count * bytes, [&](std::byte* room) { reader_->read(block, room); });
      fork_copy(cached.get() + (row - start) * bytes, count * bytes, values);
    }
    values += count * bytes;
    row += count;
  }
}

void Column::hold(RankGroup& ranks) {
  constexpr int64_t bytes_at_once = 1 << 20;
  NodeMemory node = ranks.share_memory(bytes());
  on_every_rank(ranks, [&] {
    for (size_t shard = 0; shard < shards_.size() && node.memory; ++shard) {
      const int64_t rows = shards_[shard].rows();
      const int64_t step = round_up(ceil_div(bytes_at_once, row_bytes(shard)), block_rows_[shard]);
      const auto offset_of = [&](int64_t row) { return starts_[shard] + row * row_bytes(shard); };
      for (int64_t row = 0; row < rows; row += step) {
        if (std::cmp_not_equal(offset_of(row) * node.sharers.ranks / bytes(), node.sharers.rank)) continue;
        read_naming_the_row({shard, row, std::min(step, rows - row)},
                            [&](const Rows& part) { read_stored(part, node.memory.get() + offset_of(part.first)); });
        ranks.note_progress();
      }
    }
  });
  held_ = std::move(node.memory);
  open_reader();  // This closes the files.
}

void Column::use_copies(const std::function<std::string(const StoredArray&)>& copy_of) {
  for (Shard& shard : shards_) shard.array.staged_copy = copy_of(shard.array);
  open_reader();
}

void Column::open_reader() {
  reader_.emplace(shards_, readers_, maps_any());
  if (kept_bytes_) reader_->keep_chunks(*kept_bytes_);
}

}  // namespace hpctrain::data
