#include <gmock/gmock.h>

#include <cmath>
#include <map>
#include <numbers>
#include <set>

#include "io/data/items.hpp"
#include "io/data/sampling/patch_sampler.hpp"
#include "tests/io/data/shard_files.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::data::test {
namespace {

/// Each input is its position's number from 1, so a patch tells where it came from.
class PatchesTest : public ::testing::Test {
 protected:
  PatchesTest() {
    settings.input_axes = "DHW";
    settings.patch.sizes = {4, 6, 8};
    settings.transform.mean = {-1};
  }

  void write(int number, const Extent& size, const std::function<double(int64_t)>& label,
             std::vector<hsize_t> chunk = {}) {
    Array x = counting({size.d, size.h, size.w}), y = x;
    for (double& value : y.values) value = label(static_cast<int64_t>(value));
    x.chunk = y.chunk = std::move(chunk);
    write_shard(folder / ("train-" + std::to_string(number) + ".h5"), x, y);
  }
  Shape output() const { return {3, extent_of(settings.patch.sizes), 3}; }

  struct Item {
    std::vector<float> input;
    std::vector<int32_t> labels;
  };
  static Item item_of(const Dataset& dataset, int64_t epoch, int64_t number) {
    const int64_t positions = dataset.item_format().shape.positions();
    Item item{std::vector<float>(positions), std::vector<int32_t>(positions)};
    read_crop(dataset, dataset.patches()->crop(7, epoch, number), 7, epoch,
              {reinterpret_cast<std::byte*>(item.input.data()), reinterpret_cast<std::byte*>(item.labels.data())});
    return item;
  }

  support::ScratchFolder folder;
  config::DataSettings settings = settings_for(folder);
};

TEST_F(PatchesTest, ReachEveryPlaceAndPadASmallSampleOnBothSides) {
  const auto label = [](int64_t position) { return static_cast<double>(position % 3); };
  const Extent size{5, 3, 10};
  write(0, size, label, {2, 2, 3});
  write(1, {9, 13, 8}, label);
  const Dataset dataset = open_dataset(settings, output());
  ASSERT_EQ(dataset.epoch_size(), 2 * 1 * 2 + 3 * 3 * 1);
  EXPECT_TRUE(dataset.lacks_targets());
  std::set<std::pair<int64_t, int64_t>> corners;
  for (int64_t draw = 0; draw < 80; ++draw) {
    const Crop crop = dataset.patches()->crop(7, draw / 4, draw % 4);
    ASSERT_EQ(crop.sample, 0);
    ASSERT_EQ(crop.corner.h, -1);
    corners.emplace(crop.corner.d, crop.corner.w);
    const Item item = item_of(dataset, draw / 4, draw % 4);
    const Roi roi{crop.corner, output().extent};
    for_each_line(roi, [&](int64_t d, int64_t h) {
      for (int64_t w = roi.corner.w; w < roi.end(2); ++w) {
        const bool inside = h >= 0 && h < size.h;
        const int64_t position = whole_roi(size).index_of(d, h, w);
        ASSERT_EQ(item.input[roi.index_of(d, h, w)], inside ? position + 1 : 0);
        ASSERT_EQ(item.labels[roi.index_of(d, h, w)], inside ? position % 3 : ignored_label);
      }
    });
  }
  EXPECT_EQ(corners.size(), 2U * 3);
  EXPECT_EQ(dataset.patches()->crop(7, 0, 4).sample, 1);
}

TEST_F(PatchesTest, TheirShareIsCentredOnEachClassEvenlyHoweverRareItIs) {
  const Extent size{20, 20, 30};
  const int64_t speck = whole_roi(size).index_of(15, 9, 20);
  write(0, size, [&](int64_t position) { return position == speck ? 2 : position / 600 == 3 ? 1 : 0; });
  write(1, size, [](int64_t) { return 0; });
  settings.patch.per_sample = 400;
  settings.patch.foreground = 0.5;
  const Dataset dataset = open_dataset(settings, output());
  std::map<int32_t, int> centres;
  for (int64_t number = 0; number < 400; ++number)
    ++centres[item_of(dataset, 0, number).labels[whole_roi(output().extent).index_of(2, 3, 4)]];
  EXPECT_NEAR(centres[2], 100, 25);
  EXPECT_NEAR(centres[1], 100 + 200.0 / 17, 25);
  EXPECT_THAT(item_of(dataset, 0, 799).labels, ::testing::Each(0));
}

TEST_F(PatchesTest, DependNeitherOnChunksNorOnRanks) {
  const auto label = [](int64_t position) { return static_cast<double>(position / 1000 % 3); };
  settings.patch.foreground = 1;
  std::vector<std::pair<std::string, std::vector<int64_t>>> found;
  // The volume is several pieces, which these chunks cut differently.
  for (const auto& [ranks, chunk] : {std::pair{1, std::vector<hsize_t>{}}, {3, {130, 10, 130}}}) {
    write(0, {130, 130, 130}, label, chunk);
    support::run_on_ranks(ranks, [&](RankGroup& group) {
      Dataset dataset(settings, Split::train, TargetKind::labels, group);
      dataset.match_targets(output(), group);
      std::vector<int64_t> places;
      places.reserve(51);
      for (int64_t number = 0; number < 50; ++number) {
        const Extent corner = dataset.patches()->crop(7, 1, number).corner;
        places.push_back(whole_roi({130, 130, 130}).index_of(corner.d, corner.h, corner.w));
      }
      const std::string fingerprint = dataset.fingerprint(group);
      if (group.rank() > 0) return;
      places.push_back(static_cast<int64_t>(dataset.volumes()->hash(0, [] { return true; }).value()));
      found.emplace_back(fingerprint, places);
    });
  }
  EXPECT_EQ(found.at(0), found.at(1));
}

// The input is linear in the position, so linear interpolation is exact and neighbours tell the map.
TEST_F(PatchesTest, RotateAndZoomMoveInputAndLabelsAlikeWithinTheirBounds) {
  const Extent size{12, 32, 32};
  write(0, size, [](int64_t position) { return static_cast<double>(position / 1024 % 3); });
  settings.distortions = {.rotate = 30, .zoom = 0.2};
  const Dataset dataset = open_dataset(settings, output());
  std::vector<double> angles, zooms;
  for (int64_t epoch = 0; epoch < 300; ++epoch) {
    const Roi roi = whole_roi(output().extent);
    const Item item = item_of(dataset, epoch, 0);
    const Extent corner = dataset.patches()->crop(7, epoch, 0).corner;
    if (corner.d < 1 || corner.d > 7 || std::min(corner.h, corner.w) < 4 || std::max(corner.h, corner.w) > 20) continue;
    const double at = item.input[roi.index_of(1, 2, 3)];
    const double step = (item.input[roi.index_of(2, 2, 3)] - at) / 1024;
    const double down = item.input[roi.index_of(1, 3, 3)] - at, across = item.input[roi.index_of(1, 2, 4)] - at;
    EXPECT_NEAR(std::hypot(down, across), step * std::hypot(32, 1), 0.01);
    angles.push_back((std::atan2(across, down) - std::atan2(1, 32)) * 180 / std::numbers::pi);
    zooms.push_back(1 / step);
    for (int64_t d = 0; d < 4; ++d)
      EXPECT_EQ(item.labels[roi.index_of(d, 2, 3)], std::llround(corner.d + 1.5 + step * (d - 1.5)) % 3);
  }
  using ::testing::DoubleNear;
  EXPECT_THAT(std::ranges::minmax(angles), ::testing::FieldsAre(DoubleNear(-27, 3.05), DoubleNear(27, 3.05)));
  EXPECT_THAT(std::ranges::minmax(zooms), ::testing::FieldsAre(DoubleNear(0.82, 0.021), DoubleNear(1.18, 0.021)));
}

TEST_F(PatchesTest, GainAndNoiseActOnNormalisedValues) {
  write(0, {16, 16, 16}, [](int64_t) { return 1; });
  settings.patch.sizes = {16, 16, 16};
  settings.transform.std = {4096};
  const std::vector<float> plain = item_of(open_dataset(settings, output()), 0, 0).input;
  settings.distortions = {.gain = 0.25};
  const Dataset gained = open_dataset(settings, output());
  std::vector<float> gains;
  for (int64_t epoch = 0; epoch < 100; ++epoch) {
    const std::vector<float> values = item_of(gained, epoch, 0).input;
    EXPECT_NEAR(values[100] / plain[100], gains.emplace_back(values.back()), 1e-6);
  }
  EXPECT_NEAR(std::ranges::min(gains), 0.77, 0.02);
  EXPECT_NEAR(std::ranges::max(gains), 1.23, 0.02);

  settings.distortions = {.noise = 0.5};
  const Dataset noisy = open_dataset(settings, output());
  const Item item = item_of(noisy, 0, 0);
  std::array<double, 5> moments{};
  for (size_t at = 0; at < plain.size(); ++at) {
    for (int power = 1; power < 5; ++power)
      moments[power] += std::pow((item.input[at] - plain[at]) / 0.5, power) / 4096;
  }
  EXPECT_NEAR(moments[1], 0, 0.05);
  EXPECT_NEAR(moments[2], 1, 0.07);
  EXPECT_NEAR(moments[4], 3, 0.5);
  EXPECT_THAT(item.labels, ::testing::Each(1));
  EXPECT_EQ(item_of(noisy, 0, 0).input, item.input);
  EXPECT_NE(item_of(noisy, 1, 0).input, item.input);
  settings.patch.sizes = {18, 16, 16};
  EXPECT_EQ(std::ranges::count(item_of(open_dataset(settings, output()), 0, 0).input, 0), 2 * 16 * 16);
}

TEST_F(PatchesTest, ABadValueIsRefusedOnlyByThePatchesThatHoldIt) {
  Array x = counting({4, 6, 16});
  x.values.back() = NAN;
  write_shard(folder / "train-0.h5", x, counting({4, 6, 16}, 3));
  const Dataset dataset = open_dataset(settings, output());
  for (int64_t epoch = 0; epoch < 40; ++epoch) {
    const Error fault = support::fault_of([&] { item_of(dataset, epoch, 0); });
    if (dataset.patches()->crop(7, epoch, 0).corner.w == 8) {
      support::expect_fault(fault, ExitCode::bad_data, {"train-0.h5", "NaN"});
    } else {
      EXPECT_EQ(fault.code(), ExitCode::success);
    }
  }
}

}  // namespace
}  // namespace hpctrain::data::test
