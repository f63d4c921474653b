#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "io/data/direct_reader.hpp"
#include "io/data/library_reader.hpp"
#include "io/data/stored_array.hpp"

namespace hpctrain {

/// Consecutive rows of one shard.
struct Rows {
  size_t shard = 0;
  int64_t first = 0;
  int64_t count = 0;
};

/// Calls `read(rows)`. If that fails it goes through the rows singly, to throw the fault of the first bad one, which
/// does not depend on how rows were grouped.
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

/// One dataset across the shards of a split: the inputs, or the targets. Any thread may read it.
class Column {
 public:
  explicit Column(std::vector<Shard> shards);

  const std::vector<Shard>& shards() const { return shards_; }
  int64_t sample_elements() const { return sample_elements_; }

  /// Writes the samples one after another, in stored axis order, as a `type` that holds the shard's values.
  /// Faults name the first of the rows.
  void read(const Rows& rows, ElementType type, std::byte* values) const;

 private:
  std::vector<Shard> shards_;
  int64_t sample_elements_;
  mutable DirectReader direct_;
  mutable LibraryReader library_;
};

}  // namespace hpctrain
