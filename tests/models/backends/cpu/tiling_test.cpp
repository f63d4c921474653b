#include "models/backends/cpu/ops/tiling.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <vector>

namespace hpctrain::models::cpu {
namespace {

/// Counts how often each element lies in a tile that names its micro-batch and its channel.
std::vector<int> count_cover(const Shape& shape, int64_t micro_batch, int64_t samples) {
  const Tiling tiling({.shape = shape, .affine = Affine::batch_norm}, micro_batch, samples);
  std::vector<int> cover(samples * shape.elements());
  for (int64_t index = 0; index < tiling.tiles(); ++index) {
    const Tile tile = tiling.tile(index);
    EXPECT_LE(tile.width, widest_tile);
    for (int64_t cell = 0; cell < tile.rows * tile.width; ++cell) {
      const int64_t column = cell % tile.width;
      const int64_t element = tile.offset + cell / tile.width * tile.pitch + column;
      const bool named = element / shape.elements() / micro_batch == tile.group &&
                         element % shape.channels == tile.first_channel + column % tile.channels;
      cover.at(element) += named ? 1 : 2;
    }
  }
  return cover;
}

TEST(Tiling, CoversEachElementOnce) {
  for (const int64_t channels : {1, 3, 8, 17, 300, 513}) {
    for (const int64_t positions : {1, 7, 240}) {
      for (const int64_t samples : {1, 4, 5}) {
        const std::vector<int> cover = count_cover({channels, {1, 1, positions}, 1}, /*micro_batch=*/2, samples);
        EXPECT_EQ(std::ranges::count(cover, 1), std::ssize(cover))
            << channels << " channels, " << positions << " positions, " << samples << " samples";
      }
    }
  }
}

}  // namespace
}  // namespace hpctrain::models::cpu
