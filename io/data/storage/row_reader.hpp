#pragma once

#include <cstddef>
#include <vector>

#include "io/data/storage/box_copy.hpp"
#include "io/data/storage/direct_reader.hpp"
#include "io/data/storage/library_reader.hpp"

namespace hpctrain::data {

/// Fetches rows from their files by the fastest way that their layout allows, and keeps nothing but open files.
/// Any thread may call it.
class RowReader {
 public:
  /// `shards` must outlive it.
  RowReader(const std::vector<Shard>& shards, bool may_map);

  /// Writes the samples one after another, as their StoredType. Throws an Error that holds only the reason.
  void read(const Rows& rows, std::byte* samples);
  /// This many shards, from the first, are copied from memory mappings.
  size_t mapped_shards() const { return mapped_; }

 private:
  void read_from_plain_chunks(const Rows& rows, std::byte* samples);
  void read_from_chunks(const Rows& rows, std::byte* samples);
  void read_through_library(const Rows& rows, std::byte* samples);
  void decode(size_t shard, const Box& chunk, std::span<std::byte> values);

  const std::vector<Shard>& shards_;
  int64_t sample_elements_;
  size_t mapped_;
  DirectReader direct_;
  LibraryReader library_;
};

}  // namespace hpctrain::data
