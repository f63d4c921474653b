#include "io/data/integrity/fingerprint.hpp"

#include <gtest/gtest.h>

#include <limits>
#include <optional>
#include <random>
#include <set>

#include "io/data/integrity/segments.hpp"
#include "tests/io/data/shard_files.hpp"

namespace hpctrain::data::test {
namespace {

/// Rows `first` to `end` of an array.
Array rows_between(Array array, int64_t first, int64_t end) {
  const int64_t width = std::ssize(array.values) / array.shape[0];
  array.values = {array.values.begin() + first * width, array.values.begin() + end * width};
  array.shape[0] = end - first;
  return array;
}

std::string fingerprint_in(const config::DataSettings& settings, RankGroup& ranks) {
  return Dataset(settings, Split::train, TargetKind::labels, ranks).fingerprint(ranks);
}

/// Of files that hold these ranges of rows.
std::string fingerprint_of(const Array& x, const Array& y, const std::vector<std::pair<int64_t, int64_t>>& files) {
  const support::ScratchFolder folder;
  for (size_t file = 0; file < files.size(); ++file) {
    const auto [first, end] = files[file];
    write_shard(folder / ("train-" + std::to_string(file) + ".h5"), rows_between(x, first, end),
                rows_between(y, first, end));
  }
  SingleRank ranks;
  return fingerprint_in(settings_for(folder), ranks);
}

/// Files of those rows in a folder of their own, and their segments with hashes.
struct HashedFiles {
  HashedFiles(const Array& x, const Array& y, const std::vector<int64_t>& ends) {
    for (size_t file = 0; file < ends.size(); ++file) {
      const int64_t first = file == 0 ? 0 : ends[file - 1];
      write_shard(folder / ("train-" + std::to_string(file) + ".h5"), rows_between(x, first, ends[file]),
                  rows_between(y, first, ends[file]));
    }
    dataset.emplace(open_dataset(settings_for(folder), {7}));
    segments = cut_into_segments(*dataset);
    for (HashSegment& segment : segments)
      segment.hash = SampleHasher(*dataset).hash(segment.range, [] { return true; });
  }

  support::ScratchFolder folder;
  std::optional<Dataset> dataset;
  std::vector<HashSegment> segments;
};

// Stored checkpoints hold such values, so never change this one. It was worked out from the manual, with xxhash's own
// Python module.
TEST(SampleHashes, AreThoseOfTheManual) {
  const HashedFiles files(counting({3, 2, 50, 60}, 251), counting({3}, 7), {3});
  EXPECT_EQ(files.segments.at(0).hash.value_or(SampleHash{}).sum, 0x3fe3b60dc4757cfcU);
}

TEST(SampleHashes, FindAnyEditThroughAnyReshardingButLetBadSamplesBeMended) {
  constexpr int64_t rows = 40;
  std::mt19937 random(1);
  const auto any_ends = [&] {
    std::set<int64_t> ends{rows};
    for (auto count = random() % 5; count > 0; --count) ends.insert(1 + static_cast<int64_t>(random() % rows));
    return std::vector(ends.begin(), ends.end());
  };
  const Array y = counting({rows}, 7);
  for (int round = 0; round < 40; ++round) {
    Array x = counting({rows, 3});
    Array before = x;
    const size_t bad = random() % x.values.size();
    before.values[bad] = std::numeric_limits<double>::quiet_NaN();
    const size_t edited = random() % x.values.size();
    const bool differs = round % 2 == 0 && edited / 3 != bad / 3;
    if (differs) x.values[edited] += 1;
    x.type = H5T_STD_U16BE;
    const HashedFiles old(before, y, any_ends());
    const HashedFiles now(x, y, any_ends());
    std::vector<HashSegment> stored = decode_segments(encode_segments(old.segments));
    for (HashSegment& segment : stored) ++segment.stamp;
    support::run_on_ranks(1 + round % 3, [&](RankGroup& ranks) {
      std::vector<HashSegment> found = cut_into_segments(*now.dataset);
      const SegmentComparison comparison = compare_segments(*now.dataset, stored, found, ranks, [] {});
      EXPECT_EQ(comparison.differing.empty(), !differs) << round;
      EXPECT_TRUE(differs || encode_segments(found) == encode_segments(now.segments)) << round;
    });
  }
}

TEST(SampleHashes, AnUnhashedFileIsReportedOnlyIfItsStampDiffers) {
  const HashedFiles files(counting({9, 3}), counting({9}, 7), {3, 6, 9});
  std::vector<HashSegment> stored = files.segments;
  stored[0].hash = stored[1].hash = std::nullopt;
  ++stored[1].stamp;
  std::vector<HashSegment> found = cut_into_segments(*files.dataset);
  SingleRank ranks;
  EXPECT_EQ(compare_segments(*files.dataset, stored, found, ranks, [] { FAIL() << "it read"; }).unhashed,
            std::vector<size_t>{1});
  EXPECT_FALSE(found[1].hash);
  EXPECT_TRUE(found[2].hash);
}

// Stored checkpoints hold such values: if this test fails, they no longer resume. Never change the value.
TEST(FingerprintTest, IsThatOfFormatVersion1) {
  EXPECT_EQ(fingerprint_of(counting({3000, 2, 5, 6}, 251), counting({3000}, 7), {{0, 3000}}),
            "3000 samples, inputs (2,1,5,6) 72930cce46d6f819, targets () fbb45b2d7b03f7e4");
  const HashedColumn large{{3, 1, 10, 10}, [](int64_t first, int64_t count, ValueHash& hash) {
                             for (int64_t sample = first; sample < first + count; ++sample) {
                               for (int value = 0; value < 300; ++value) hash.add(static_cast<double>(sample + value));
                             }
                           }};
  const HashedColumn labels{{}, [](int64_t first, int64_t count, ValueHash& hash) {
                              for (int64_t sample = first; sample < first + count; ++sample) {
                                hash.add(static_cast<double>(sample % 7));
                              }
                            }};
  SingleRank ranks;
  EXPECT_EQ(fingerprint_samples(300'000, large, labels, ranks),
            "300000 samples, inputs (3,1,10,10) 74fd3dd8d5e83f1f, targets () 310b4f12692a969c");
}

TEST(FingerprintTest, IgnoresHowTheSamplesAreStored) {
  const Array x = counting({10, 2, 5, 6}, 251);
  const Array y = counting({10}, 7);
  Array packed = x;
  packed.shape = {10, 5, 6, 2};
  for (int index = 0; index < 600; ++index)
    packed.values[index] = x.values[index / 60 * 60 + index % 2 * 30 + index % 60 / 2];
  packed.type = H5T_NATIVE_UINT8;
  packed.chunk = {2, 5, 6, 2};
  Array column = counting({10, 1}, 7);
  column.type = H5T_STD_I64BE;
  EXPECT_EQ(fingerprint_of(packed, column, {{0, 3}, {3, 10}}), fingerprint_of(x, y, {{0, 10}}));
}

TEST(FingerprintTest, DetectsChangesAndAcceptsBadValues) {
  Array x = counting({10, 2, 5, 6});
  Array y = counting({10}, 7);
  std::set<std::string> seen{fingerprint_of(x, y, {{0, 10}}), fingerprint_of(x, y, {{0, 9}}),
                             fingerprint_of(x, y, {{5, 10}, {0, 5}}),
                             fingerprint_of(counting({10, 2, 6, 5}), y, {{0, 10}})};
  x.values[333] = std::numeric_limits<double>::quiet_NaN();
  seen.insert(fingerprint_of(x, y, {{0, 10}}));
  y.values[4] = -0.5;
  seen.insert(fingerprint_of(x, y, {{0, 10}}));
  EXPECT_EQ(seen.size(), 6);
}

TEST(FingerprintTest, DoesNotDependOnTheRanks) {
  const support::ScratchFolder folder;
  write_shard(folder / "train-0.h5", counting({3000, 2, 5, 6}), counting({3000}, 7));
  SingleRank one;
  const std::string alone = fingerprint_in(settings_for(folder), one);
  support::run_on_ranks(4, [&](RankGroup& ranks) { EXPECT_EQ(fingerprint_in(settings_for(folder), ranks), alone); });
}

TEST(FingerprintTest, ReadsLittleOfALargeSetFromEndToEnd) {
  constexpr int64_t samples = 1'000'000'000'000;
  int64_t read = 0;
  int64_t end = 0;
  const HashedColumn column{{1024}, [&](int64_t first, int64_t count, ValueHash&) {
                              read += count;
                              end = std::max(end, first + count);
                            }};
  SingleRank ranks;
  fingerprint_samples(samples, column, column, ranks);
  EXPECT_EQ(read, 2 * 256 * 64);
  EXPECT_EQ(end, samples);
}

}  // namespace
}  // namespace hpctrain::data::test
