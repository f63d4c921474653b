#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "core/services.hpp"
#include "io/data/index/stored_array.hpp"
#include "io/data/storage/block_cache.hpp"
#include "io/data/storage/row_reader.hpp"

namespace hpctrain::data {

/// Calls `read(rows)`. If that fails it reads the rows one by one and throws the first bad row's error, so that the
/// error does not depend on how rows were grouped.
template <typename Read>
void read_naming_the_row(const Rows& rows, Read read) {
  try {
    read(rows);
  } catch (const Error&) {
    if (rows.count == 1) throw;
    for (int64_t row = 0; row < rows.count; ++row) read(Rows{rows.shard, rows.first + row, 1});
    throw;
  }
}

/// Whether values that the model cannot take are refused.
enum class Checked { no, yes };

/// One dataset across the shards of a split: the inputs, or the targets. Any thread may read it.
class Column {
 public:
  /// It expects up to `readers` threads. Values that are marked as missing become `fill`, or else NaN.
  explicit Column(std::vector<Shard> shards, int readers = 1, std::optional<double> fill = {}, bool may_map = true);

  const std::vector<Shard>& shards() const { return shards_; }
  /// Of the first shard. The others differ only where samples are read by patches.
  int64_t sample_elements() const { return sample_elements_; }
  int64_t values_in(const Rows& rows) const { return shards_[rows.shard].values_in(rows); }
  /// Returns the size of all rows, decoded but in their stored types.
  uint64_t bytes() const { return starts_.back(); }
  /// Whether reading is only copying.
  bool is_in_memory() const { return held_ || reader_->mapped_shards() == shards_.size(); }
  bool maps_any() const { return reader_->mapped_shards() > 0; }
  bool is_cached() const { return held_ != nullptr; }

  /// Writes the samples one after another, with the axes of the shards' `sample_shape`, as a `type` that holds the
  /// shard's `value_type`. A box keeps its stored axes. Faults of the storage name the first of the rows.
  void read(const Rows& rows, ElementType type, std::byte* values) const;
  /// Works like `read`, but a 64-bit integer that a double cannot hold becomes infinity instead of an error.
  void read_unchecked(const Rows& rows, ElementType type, std::byte* values) const;

  /// Writes a box of a shard without a sample axis, as it is stored.
  void read_box(size_t shard, const Box& box, std::byte* values) const { read_stored({shard, 0, 1, box}, values); }

  // These must not be called while another thread reads.

  /// Decodes all rows into memory that the ranks of a node share, if there is room. All ranks call it.
  void hold(RankGroup& ranks);
  /// As RowReader's.
  void keep_chunks(size_t bytes) { reader_->keep_chunks(kept_bytes_.emplace(bytes)); }
  /// From now on each array is read from the file that `copy_of` gives, if it gives one.
  void use_copies(const std::function<std::string(const StoredArray&)>& copy_of);

 private:
  void read_stored(const Rows& rows, std::byte* values) const;
  void open_reader();
  void read_by_blocks(const Rows& rows, std::byte* values) const;
  size_t row_bytes(size_t shard) const { return shards_[shard].sample_elements() * shards_[shard].array.type.bytes; }

  std::vector<Shard> shards_;
  int64_t sample_elements_;
  double fill_;
  int readers_;
  std::vector<int64_t> block_rows_;
  std::vector<uint64_t> starts_{0};  ///< of each shard within `held_`, and then its size
  Memory held_;
  std::optional<size_t> kept_bytes_;
  mutable std::optional<RowReader> reader_;
  mutable BlockCache cache_;
};

}  // namespace hpctrain::data
