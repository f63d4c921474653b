#pragma once

#include <cstddef>
#include <vector>

#include "io/data/storage/block_cache.hpp"
#include "io/data/storage/box_copy.hpp"
#include "io/data/storage/direct_reader.hpp"
#include "io/data/storage/library_reader.hpp"

namespace hpctrain::data {

/// Fetches rows from their files by the fastest way that their layout allows. It keeps only open files, and the
/// chunks that boxes cut through. Any thread may call it.
class RowReader {
 public:
  /// `shards` must outlive it. It expects up to `readers` threads.
  RowReader(const std::vector<Shard>& shards, int readers, bool may_map);

  /// Writes the samples one after another, as their StoredType. Throws an Error that holds only the reason.
  void read(const Rows& rows, std::byte* samples);
  /// From now on it keeps every chunk that a box touches, within about that many bytes.
  void keep_chunks(size_t bytes) {
    keeps_chunks_ = true;
    chunks_.make_room_for(bytes);
  }
  /// This many shards, from the first, are copied from memory mappings.
  size_t mapped_shards() const { return mapped_; }

 private:
  void read_from_plain_chunks(const Rows& rows, std::byte* samples);
  void read_from_chunks(const Rows& rows, std::byte* samples);
  void read_through_library(const Rows& rows, std::byte* samples);
  void read_box(size_t shard, const Box& wanted, std::byte* values);
  /// The values of `stored` lie unfiltered at `offset` in the file.
  void read_plain_box(size_t shard, const Box& stored, uint64_t offset, const Box& wanted, std::byte* values);
  void decode(size_t shard, const Box& chunk, std::span<std::byte> values);

  const std::vector<Shard>& shards_;
  size_t mapped_;
  DirectReader direct_;
  LibraryReader library_;
  BlockCache chunks_;
  bool keeps_chunks_ = false;
};

}  // namespace hpctrain::data
