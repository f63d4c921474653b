#pragma once

#include <vector>

#include "core/ranges.hpp"
#include "io/data/sampling/sampler.hpp"
#include "io/data/sampling/tiling.hpp"
#include "io/data/volumes/volumes.hpp"

namespace hpctrain::data {

/// Consecutive slabs of one column of one sample.
struct Sweep {
  int64_t sample = 0;
  const Tiling* tiling = nullptr;
  int64_t first_slab = 0;  ///< among those of all samples
  Roi cells, tiles;
};

/// Numbers the slabs of all samples. The numbers do not depend on the ranks, so any job can finish another's work.
class TilePlan {
 public:
  TilePlan(const std::vector<VolumeRun>& runs, const Shape& output, double overlap);

  int64_t slabs() const { return runs_.back().first_slab + runs_.back().samples.count * runs_.back().tiling.slabs(); }
  int64_t tiles_before(int64_t slab) const;
  /// Takes as many of the slabs, from the first, as lie in one column.
  Sweep first_sweep(const IndexRange& slabs) const;

 private:
  struct Run {
    VolumeRun samples;
    Tiling tiling;
    int64_t first_slab = 0, first_tile = 0;
  };
  const Run& run_of(int64_t slab) const;

  std::vector<Run> runs_;
};

/// The tiles of some slabs, in the order in which they are blended.
class TileSampler final : public Sampler {
 public:
  /// `plan` must outlive it.
  TileSampler(const TilePlan& plan, const IndexRanges& slabs);

  int64_t size() const override { return first_tiles_.back(); }
  Crop crop(uint64_t seed, int64_t epoch, int64_t number) const override;
  /// Returns the sweep that has that tile, and the tile's index in it.
  std::pair<Sweep, int64_t> find(int64_t number) const;

 private:
  const TilePlan& plan_;
  IndexRanges sweeps_;
  std::vector<int64_t> first_tiles_{0};  ///< of each sweep, and then their count
};

}  // namespace hpctrain::data
