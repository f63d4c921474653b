#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

Box box_of_rows(const Shard& shard, int64_t first, int64_t count);
Box box_of_rows(const Shard& shard, const Rows& rows);
Box intersection(Box box, const Box& other);
/// Moves on to the next cell of a regular grid that overlaps `wanted`, if there is one.
bool next_cell(Box& cell, const Box& wanted);

/// An axis of a copy. The steps are in bytes.
struct CopyLoop {
  int64_t count;
  int64_t from_step;
  int64_t to_step;
};

/// Copies a value of `width` bytes for each turn of some nested loops, in whatever order is fastest.
void copy_strided(std::vector<CopyLoop> loops, int64_t width, const std::byte* from, std::byte* to);

/// Copies `count` samples, of values `width` bytes wide, from their stored order of axes into the shard's `axis_order`.
void transpose_samples(const Shard& shard, int64_t count, size_t width, const std::byte* stored, std::byte* samples);

/// `values` are those of `source`, the last axis running fastest. Copies the ones that lie within `rows`, of which
/// there must be some, to their places in `samples`, which holds those rows one after another.
void copy_to_samples(const Shard& shard, const Box& source, const std::byte* values, const Box& rows,
                     std::byte* samples);

}  // namespace hpctrain::data
