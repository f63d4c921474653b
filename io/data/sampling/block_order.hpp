#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "io/data/sampling/permutation.hpp"
#include "io/data/sampling/row_selection.hpp"

// Resumed runs rely on this order, so it must never change.

namespace hpctrain::data {

/// Consecutive samples.
struct SampleRange {
  int64_t first = 0;
  int64_t count = 0;
};

/// A Dataset's samples as numbered blocks. No block spans two shards, and one whose rows are all held out is empty.
class Blocks {
 public:
  explicit Blocks(RowSelection selection) : selection_(std::move(selection)) {}
  void add_shard(int64_t rows, int64_t block_rows);

  int64_t count() const { return count_; }
  int64_t samples() const { return selection_.size(); }
  int64_t most_rows() const { return most_rows_; }
  SampleRange operator[](int64_t block) const;
  /// The hash changes with where the blocks start.
  uint64_t hash() const;

 private:
  struct ShardBlocks {
    int64_t first_block;
    int64_t first_row;
    int64_t rows;
    int64_t block_rows;
  };

  RowSelection selection_;
  std::vector<ShardBlocks> shards_;
  int64_t count_ = 0;
  int64_t most_rows_ = 1;
};

/// A lane is a stream of blocks that fills a fixed slice of every batch. The default is one lane of single blocks.
struct Lanes {
  int64_t batch = 1;
  int64_t count = 1;        ///< a divisor of `batch`
  int64_t blocks_each = 1;  ///< how many blocks a lane shuffles together
};

/// The samples that a lane shuffles together.
struct Segment {
  int64_t start = 0;  ///< in the sequence
  int64_t end = 0;
  std::vector<SampleRange> pieces;  ///< each within one block
  std::vector<int64_t> piece_starts;
  std::optional<Permutation> mix;

  bool holds(int64_t place) const { return place >= start && place < end; }
  struct Draw {
    size_t piece;
    int64_t offset;
  };
  /// Returns the sample that is drawn at `place`, which must lie in this segment.
  Draw draw(int64_t place) const;
};

/// One epoch's order. The permuted blocks make a sequence of samples, which is cut into lanes, and position p of a
/// batch takes the next sample of lane p * lanes / batch. A lane is shuffled a segment at a time, and segments end with
/// each `blocks_each` blocks of the sequence. Without a seed, nothing is permuted.
class BlockOrder {
 public:
  /// `blocks` must outlive it.
  BlockOrder(const Blocks& blocks, Lanes lanes, std::optional<uint64_t> seed, int64_t epoch);

  struct Place {
    int64_t lane;
    int64_t place;  ///< in the sequence
  };
  Place place_of(int64_t position) const;
  /// Where a lane starts in the sequence, and the one before it ends.
  int64_t lane_start(int64_t lane) const;
  Segment segment_at(Place place) const;

 private:
  /// A range of neighbouring blocks, which are adjacent in the permuted sequence too, in a random order.
  struct Stratum {
    int64_t first_slot;
    int64_t first_block;
    Permutation order;
  };

  void stratify(uint64_t seed);
  SampleRange block_at(int64_t slot) const;

  const Blocks& blocks_;
  Lanes lanes_;
  std::optional<uint64_t> seed_;
  int64_t epoch_;
  std::vector<Stratum> strata_;  ///< in the order of the sequence
  int64_t milestone_blocks_;
  std::vector<int64_t> milestones_;  ///< the number of samples before every `milestone_blocks_`-th block
};

}  // namespace hpctrain::data
