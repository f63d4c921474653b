#include <gmock/gmock.h>

#include <map>
#include <random>
#include <set>

#include "io/data/sampling/tile_sampler.hpp"

namespace hpctrain::data {
namespace {

std::array<int64_t, 3> key_of(const Extent& extent) { return {extent.d, extent.h, extent.w}; }

/// For each position of the sample, the corners of the tiles that its own sweep adds there, in order.
using Covers = std::map<std::array<int64_t, 3>, std::vector<std::array<int64_t, 3>>>;

Covers covers_of(const TilePlan& plan, const Extent& patch, int ranks) {
  Covers covers;
  for (int rank = 0; rank < ranks; ++rank) {
    const TileSampler tiles(
        plan, share_of({{0, plan.slabs()}}, rank, ranks, [&](int64_t slab) { return plan.tiles_before(slab); }));
    for (int64_t number = 0; number < tiles.size(); ++number) {
      const Sweep sweep = tiles.find(number).first;
      const Extent corner = tiles.crop(0, 0, number).corner;
      const Roi part = intersection({corner, patch}, sweep.tiling->positions_of(sweep.cells));
      EXPECT_GT(part.size.volume(), 0) << "a tile is computed for nothing";
      for_each_line(part, [&](int64_t d, int64_t h) {
        for (int64_t w = part.corner.w; w < part.end(2); ++w) covers[{d, h, w}].push_back(key_of(corner));
      });
    }
  }
  return covers;
}

/// The rule of MONAI's sliding window.
std::set<int64_t> starts_over(int64_t position, int64_t size, int64_t patch, double overlap) {
  if (size <= patch) return {-((patch - size) / 2)};
  const int64_t step = std::max<int64_t>(1, static_cast<int64_t>(static_cast<double>(patch) * (1 - overlap)));
  std::set<int64_t> starts;
  for (int64_t tile = 0; tile <= ceil_div(size - patch, step); ++tile) {
    const int64_t start = std::min(tile * step, size - patch);
    if (start <= position && position < start + patch) starts.insert(start);
  }
  return starts;
}

TEST(Tiling, EachPositionGetsTheSlidingWindowsTilesInOneOrderHoweverTheWorkIsCut) {
  std::mt19937 random(0);
  const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
  for (int trial = 0; trial < 40; ++trial) {
    const Extent patch{up_to(3), up_to(4), up_to(4)};
    const Extent size = trial % 2 == 0 ? Extent{up_to(9), up_to(9), up_to(9)} : Extent{up_to(3), up_to(24), up_to(50)};
    const double overlap = std::array{0.0, 0.25, 0.5, 0.8}[trial / 2 % 4];
    SCOPED_TRACE(testing::Message() << "trial " << trial);
    const Covers whole = covers_of(TilePlan({{0, 1, size}}, {1, patch, 3}, overlap), patch, 1);
    ASSERT_EQ(std::ssize(whole), size.volume());
    for (const auto& [position, corners] : whole) {
      size_t expected = 1;
      for (int axis = 0; axis < 3; ++axis)
        expected *= starts_over(position[axis], size[axis], patch[axis], overlap).size();
      ASSERT_EQ(std::set(corners.begin(), corners.end()).size(), expected);
      ASSERT_EQ(corners.size(), expected);
    }
    // So many channels leave room for only narrow columns.
    EXPECT_EQ(covers_of(TilePlan({{0, 1, size}}, {1 << 24, patch, 3}, overlap), patch, static_cast<int>(up_to(7))),
              whole);
  }
}

TEST(Tiling, TheSumsOfAHugeVolumeTakeBoundedMemory) {
  for (const Extent& size : {Extent{5000, 5000, 5000}, Extent{64, 100000, 3000}, Extent{300, 300, 1000000}}) {
    const Tiling tiling(size, {64, 64, 64}, 0.25, 4);
    Extent sums = tiling.positions_of(tiling.cells_of(0, 1)).size;
    sums[tiling.order()[0]] = 64;
    EXPECT_LE(sums.volume() * 5 * 4, 160 << 20);
    const int64_t needed = tiling.axis(0).count() * tiling.axis(1).count() * tiling.axis(2).count();
    EXPECT_LT(tiling.tiles_before(tiling.slabs()), needed * 3 / 2);
  }
}

}  // namespace
}  // namespace hpctrain::data
