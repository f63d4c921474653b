#include "io/data/sampling/tile_sampler.hpp"

#include <algorithm>

namespace hpctrain::data {

TilePlan::TilePlan(const std::vector<VolumeRun>& runs, const Shape& output, double overlap) {
  for (const VolumeRun& samples : runs) {
    if (!runs_.empty() && runs_.back().samples.extent == samples.extent) {
      runs_.back().samples.count += samples.count;
      continue;
    }
    const int64_t first_slab = runs_.empty() ? 0 : slabs();
    const int64_t first_tile = runs_.empty() ? 0 : tiles_before(first_slab);
    runs_.push_back({samples, {samples.extent, output.extent, overlap, output.channels}, first_slab, first_tile});
  }
}

const TilePlan::Run& TilePlan::run_of(int64_t slab) const {
  return *(std::ranges::upper_bound(runs_, slab, {}, &Run::first_slab) - 1);
}

int64_t TilePlan::tiles_before(int64_t slab) const {
  const auto& [samples, tiling, first_slab, first_tile] = run_of(slab);
  return first_tile + (slab - first_slab) / tiling.slabs() * tiling.tiles_before(tiling.slabs()) +
         tiling.tiles_before((slab - first_slab) % tiling.slabs());
}

Sweep TilePlan::first_sweep(const IndexRange& slabs) const {
  const auto& [samples, tiling, first_slab, first_tile] = run_of(slabs.first);
  const int64_t in_sample = (slabs.first - first_slab) % tiling.slabs();
  const Roi cells =
      tiling.cells_of(in_sample, std::min(slabs.end - slabs.first, tiling.layers() - in_sample % tiling.layers()));
  return {samples.first + (slabs.first - first_slab) / tiling.slabs(), &tiling, slabs.first, cells,
          tiling.tiles_over(cells)};
}

TileSampler::TileSampler(const TilePlan& plan, const IndexRanges& slabs) : plan_(plan) {
  for (IndexRange rest : slabs) {
    for (; rest.first < rest.end; rest.first = sweeps_.back().end) {
      const Sweep sweep = plan.first_sweep(rest);
      sweeps_.push_back({rest.first, rest.first + sweep.cells.size[sweep.tiling->order()[0]]});
      first_tiles_.push_back(first_tiles_.back() + sweep.tiles.size.volume());
    }
  }
}

std::pair<Sweep, int64_t> TileSampler::find(int64_t number) const {
  const size_t place = std::ranges::upper_bound(first_tiles_, number) - first_tiles_.begin() - 1;
  return {plan_.first_sweep(sweeps_[place]), number - first_tiles_[place]};
}

Crop TileSampler::crop(uint64_t /*seed*/, int64_t /*epoch*/, int64_t number) const {
  const auto [sweep, index] = find(number);
  return {sweep.sample, sweep.tiling->corner_of(sweep.tiling->tile_at(sweep.tiles, index)), number};
}

}  // namespace hpctrain::data
