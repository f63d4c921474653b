#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>

#include "io/data/index/survey.hpp"
#include "io/data/loader.hpp"
#include "io/data/sampling/reading_plan.hpp"
#include "io/data/storage/block_cache.hpp"
#include "tests/io/data/shard_files.hpp"
#include "tests/support/faults.hpp"
#include "tests/support/plain_host.hpp"

namespace hpctrain::data::test {
namespace {

/// Row n is 256 floats that start with n, and has the label n.
class ReadingPlans : public ::testing::Test, public support::PlainHost {
 protected:
  static constexpr int64_t width = 256;
  static constexpr int64_t batch = 12;

  void write(const std::vector<int64_t>& shards, hsize_t chunk_rows, int64_t bad_row = -1) {
    std::mt19937 noise(1);
    rows = 0;
    for (size_t number = 0; number < shards.size(); ++number) {
      Array x{{shards[number], width}};
      Array y{{shards[number]}};
      for (int64_t row = 0; row < shards[number]; ++row, ++rows) {
        y.values.push_back(static_cast<double>(rows));
        x.values.push_back(rows == bad_row ? NAN : y.values.back());
        while (x.values.size() % width != 0) x.values.push_back(static_cast<double>(noise() % 100'000));
      }
      if (chunk_rows > 0) x.chunk = {std::min<hsize_t>(chunk_rows, shards[number]), width};
      write_shard(folder / ("train-" + std::to_string(number) + ".h5"), x, y);
    }
  }

  Dataset open(RankGroup& ranks, int threads = 1) {
    Dataset dataset(settings, Split::train, TargetKind::labels, ranks, {batch, threads, folder / "index"});
    dataset.match_targets({rows}, ranks);
    return dataset;
  }

  /// The rows at positions `from` to `to` of each batch from `first_step` on.
  std::vector<int64_t> draw(const Dataset& dataset, int64_t from = 0, int64_t to = batch, int64_t first_step = 0) {
    const int64_t steps = ceil_div(dataset.size(), batch);
    std::vector<Request> requests;
    for (int64_t step = first_step; step < epochs * steps; ++step) {
      const int64_t start = step % steps * batch;
      requests.push_back(
          {step / steps, start + from, std::clamp<int64_t>(dataset.size() - start - from, 0, to - from)});
    }
    const auto next = [&, at = size_t{0}]() mutable {
      return at < requests.size() ? std::optional(requests[at++]) : std::nullopt;
    };
    Loader loader(dataset, {settings.shuffle, 3, batch, 2}, next, *this, *this);
    drawn.clear();
    for (size_t taken = 0; taken < requests.size(); std::this_thread::yield()) {
      const std::optional<Batch> got = loader.try_take();
      if (!got) continue;
      for (int64_t at = 0; at < got->request.count; ++at) {
        drawn.push_back(reinterpret_cast<const int32_t*>(&got->bytes[got->offset(field::target)])[at]);
        EXPECT_EQ(reinterpret_cast<const float*>(got->bytes.data())[at * width], drawn.back());
        const auto [sample, epoch] = reinterpret_cast<const SampleKey*>(&got->bytes[got->offset(field::keys)])[at];
        EXPECT_EQ(epoch, got->request.epoch);
        if (!settings.validation_fraction) {
          EXPECT_EQ(sample, drawn.back());
        }
      }
      loader.release_oldest();
      ++taken;
    }
    return drawn;
  }

  void use_blocks(int64_t in_window, int64_t block_rows) {
    settings.shuffle = config::Shuffle::blocks;
    settings.window = in_window * block_rows * (4 * width + 4);
  }

  /// Returns the bytes that this process has read so far.
  static int64_t bytes_read() {
    std::string name;
    int64_t bytes = 0;
    std::ifstream("/proc/self/io") >> name >> bytes;
    return bytes;
  }

  support::ScratchFolder folder;
  config::DataSettings settings = settings_for(folder);
  SingleRank one;
  int64_t rows = 0;
  int64_t epochs = 2;
  std::vector<int64_t> drawn;
};

TEST_F(ReadingPlans, TheOrderOfBlocksIsTheSameHoweverItIsRead) {
  write({100, 3, 97, 64}, 5);
  use_blocks(13, 5);
  Dataset dataset = open(one);
  EXPECT_THAT(dataset.plan().lanes, ::testing::FieldsAre(12, 12, 1));
  const std::vector<int64_t> order = draw(dataset);
  EXPECT_EQ(std::set(order.begin(), order.begin() + rows).size(), rows);
  EXPECT_EQ(draw(open(one, 3)), order);
  EXPECT_EQ(draw(dataset, 0, batch, 9), std::vector(order.begin() + 9 * batch, order.end()));
  std::vector<int64_t> share;
  for (size_t position = 0; position < order.size(); ++position) {
    if (position % batch >= 7) share.push_back(order[position]);
  }
  EXPECT_EQ(draw(dataset, 7, batch), share);
  dataset.cache_if_small(one);
  ASSERT_TRUE(dataset.is_cached());
  EXPECT_EQ(draw(dataset), order);
}

TEST_F(ReadingPlans, ARankReadsOnlyItsOwnLanesAndThoseOnce) {
  write({1920}, 8);
  epochs = 1;
  const auto file_bytes = static_cast<double>(std::filesystem::file_size(folder / "train-0.h5"));
  const auto share_read = [&](int64_t positions) {
    const Dataset dataset = open(one, 2);
    const int64_t before = bytes_read();
    draw(dataset, 0, positions);
    return static_cast<double>(bytes_read() - before) / file_bytes;
  };
  if (bytes_read() == 0) GTEST_SKIP() << "this kernel does not count reads";
  use_blocks(24, 8);
  EXPECT_NEAR(share_read(batch), 1, 0.05);
  EXPECT_NEAR(share_read(batch / 3), 1.0 / 3, 0.05);
  settings.shuffle = config::Shuffle::none;
  EXPECT_NEAR(share_read(batch), 1, 0.05);
  EXPECT_TRUE(std::ranges::is_sorted(drawn));
}

TEST_F(ReadingPlans, LanesAreTheLargestDivisorOfTheBatchThatFits) {
  write({200}, 4);
  for (const auto& [blocks, lanes, each] : {std::tuple{1, 1, 1}, {5, 4, 1}, {11, 6, 1}, {40, 12, 3}}) {
    use_blocks(blocks, 4);
    EXPECT_THAT(open(one).plan().lanes, ::testing::FieldsAre(batch, lanes, each));
  }
  settings.window = 4000;
  support::expect_fault(support::fault_of([&] { open(one); }), ExitCode::bad_config, {"data.window", "hpctrain pack"});
}

TEST_F(ReadingPlans, AutoTakesBlocksForLargeDataWhoseRowsShareChunks) {
  const auto plan_for = [&](size_t mebibytes, config::Shuffle shuffle) {
    settings.train.assign(mebibytes / 4, folder / "train-0.h5");
    settings.shuffle = shuffle;
    return Dataset(settings, Split::train, TargetKind::labels, one).plan();
  };
  Array x{{16, 1 << 15}, std::vector(16 << 15, 0.0), H5T_NATIVE_DOUBLE, "", {8, 1 << 15}};
  write_shard(folder / "train-0.h5", x, counting({16}));
  EXPECT_EQ(plan_for(512, config::Shuffle::automatic).shuffle, config::Shuffle::full);
  EXPECT_EQ(plan_for(516, config::Shuffle::automatic).shuffle, config::Shuffle::blocks);
  EXPECT_EQ(plan_for(516, config::Shuffle::automatic).amplification, 1);
  EXPECT_EQ(plan_for(516, config::Shuffle::full).amplification, 8);
  x.adjust = [](hid_t creation) { H5Premove_filter(creation, H5Z_FILTER_ALL); };
  write_shard(folder / "train-0.h5", x, counting({16}));
  EXPECT_EQ(plan_for(516, config::Shuffle::automatic).shuffle, config::Shuffle::full);
}

TEST(BlockCacheTest, KeepsTheLastUsedWithinItsBudget) {
  BlockCache cache(1);
  std::vector<int64_t> decoded;
  for (const int64_t row : {0, 1, 2, 0, 3, 0, 2, 1}) {
    cache.get({0, row}, BlockCache::budget * 3 / 10, [&](std::byte*) { decoded.push_back(row); });
  }
  EXPECT_THAT(decoded, ::testing::ElementsAre(0, 1, 2, 3, 1));
}

TEST_F(ReadingPlans, OnlyTheOrderOfBlocksTiesTheFingerprintToTheChunks) {
  const auto fingerprint = [&](hsize_t chunk_rows, config::Shuffle shuffle) {
    write({40}, chunk_rows);
    settings.shuffle = shuffle;
    return open(one).fingerprint(one);
  };
  const std::string plain = fingerprint(0, config::Shuffle::full);
  EXPECT_EQ(fingerprint(4, config::Shuffle::automatic), plain);
  EXPECT_EQ(fingerprint(1, config::Shuffle::blocks), plain);
  EXPECT_NE(fingerprint(4, config::Shuffle::blocks), plain);
  EXPECT_NE(fingerprint(4, config::Shuffle::blocks), fingerprint(5, config::Shuffle::blocks));
}

TEST_F(ReadingPlans, AFaultInABlockWaitsForTheBatchThatDrawsItsRow) {
  use_blocks(24, 5);
  write({240}, 5);
  const std::vector<int64_t> order = draw(open(one));
  write({240}, 5, order[100]);
  support::expect_fault(support::fault_of([&] { draw(open(one, 3)); }), ExitCode::bad_data,
                        {"row " + std::to_string(order[100]) + ":", "NaN"});
  EXPECT_EQ(drawn, std::vector(order.begin(), order.begin() + 96));
}

TEST_F(ReadingPlans, HeldOutRowsAreNeverTrainedOn) {
  write({70, 50}, 6);
  use_blocks(6, 6);
  epochs = 1;
  settings.validation_fraction = 0.25;
  const Dataset dataset = open(one, 2);
  std::vector<int64_t> all = draw(dataset);
  settings.shuffle = config::Shuffle::none;
  EXPECT_EQ(draw(dataset.held_out()).size(), 30U);
  all.insert(all.end(), drawn.begin(), drawn.end());
  EXPECT_EQ(std::set(all.begin(), all.end()).size(), all.size());
  EXPECT_EQ(all.size(), 120U);
  EXPECT_EQ(Dataset(settings, Split::validation, TargetKind::labels, one).fingerprint(one),
            dataset.held_out().fingerprint(one));
  settings.validation_fraction = 0.001;
  support::expect_fault(support::fault_of([&] { open(one); }), ExitCode::bad_config, {"leaves none for validation"});
}

TEST_F(ReadingPlans, TheRanksOfANodeFillOneCopyOfSmallData) {
  write({30, 1, 50}, 7);
  const std::string last = folder / "train-2.h5";
  const auto fourth_chunk = static_cast<int64_t>(SurveyedFile(last).survey("x", "data.input", 8).places.at(3).offset);
  const std::vector<double> inputs = read_all(open(one)).inputs;
  support::run_on_ranks(3, [&](RankGroup& ranks) {
    Dataset dataset = open(ranks);
    dataset.cache_if_small(ranks);
    if (ranks.rank() == 0) std::fstream(last, std::ios::in | std::ios::out).seekp(fourth_chunk + 20) << "damaged";
    ranks.barrier();
    EXPECT_EQ(read_all(dataset).inputs, inputs);
  });
  support::expect_fault(support::fault_of([&] { open(one).cache_if_small(one); }), ExitCode::bad_data,
                        {"train-2.h5, dataset x, row 21", "corrupt"});
}

TEST_F(ReadingPlans, StagedCopiesAreReadInsteadOfTheShards) {
  write({30, 20, 10}, 7);
  const std::vector<double> inputs = read_all(open(one)).inputs;
  support::expect_fault(support::fault_of([&] { open(one).stage(folder / "train-0.h5/local", one); }),
                        ExitCode::cannot_write, {"data.stage_dir"});
  support::run_on_ranks(2, [&](RankGroup& ranks) {
    Dataset dataset = open(ranks);
    dataset.stage(folder / "local", ranks);
    std::filesystem::remove(folder / ("train-" + std::to_string(ranks.rank()) + ".h5"));
    ranks.barrier();
    EXPECT_EQ(read_all(dataset).inputs, inputs);
  });
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder / "local"), {}), 3);
}

class WatchedRank : public SingleRank {
 public:
  explicit WatchedRank(std::function<void()> on_progress) : on_progress_(std::move(on_progress)) {}
  void note_progress() override { on_progress_(); }

 private:
  std::function<void()> on_progress_;
};

TEST_F(ReadingPlans, GroupsThatStageAtOnceShareTheCopying) {
  write({30, 20}, 7);
  const std::string local = folder / "local";
  const auto count_ending = [&](const char* extension) {
    int count = 0;
    for (const auto& entry : std::filesystem::directory_iterator(local)) count += entry.path().extension() == extension;
    return count;
  };
  Dataset first = open(one);
  Dataset second = open(one);
  const std::vector<double> inputs = read_all(open(one)).inputs;
  std::atomic<int> beats = 0;
  std::atomic<bool> finished = false;
  std::jthread other_group;
  WatchedRank in_mid_copy([&] {
    if (other_group.joinable() || count_ending(".tmp") == 0) return;
    other_group = std::jthread([&] {
      WatchedRank waiting([&] { ++beats; });
      second.stage(local, waiting);
      finished = true;
    });
    while (beats < 20 && !finished) std::this_thread::yield();
    EXPECT_FALSE(finished);
    EXPECT_EQ(count_ending(".h5"), 1);
    EXPECT_EQ(count_ending(".tmp"), 1);
  });
  first.stage(local, in_mid_copy);
  other_group.join();
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(local), {}), 2);
  for (const char* name : {"train-0.h5", "train-1.h5"}) std::filesystem::remove(folder / name);
  EXPECT_EQ(read_all(first).inputs, inputs);
  EXPECT_EQ(read_all(second).inputs, inputs);
}

TEST_F(ReadingPlans, ADatasetReleasesAllItsResources) {
  const auto holdings = [&] {
    int mappings = 0;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) mappings += line.find(folder / "") != std::string::npos;
    return std::tuple(std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}), mappings,
                      H5Fget_obj_count(H5F_OBJ_ALL, H5F_OBJ_FILE | H5F_OBJ_DATASET | H5F_OBJ_ATTR));
  };
  const auto before = holdings();
  // These shards are memory-mapped, read by chunk offsets, and of more chunks than an older HDF5 can list.
  for (const auto& [shard_rows, chunk_rows] : {std::pair{30, 0}, {30, 5}, {1100, 1}}) {
    write({shard_rows, 7}, chunk_rows);
    {
      const Dataset dataset = open(one, 3);
      draw(dataset);
      EXPECT_NE(holdings(), before);
    }
    EXPECT_EQ(holdings(), before) << chunk_rows;
  }
}

TEST_F(ReadingPlans, ASavedIndexIsUsedUntilAFileChanges) {
  const auto is_cached = [&] { return open(one).describe().ends_with("earlier start"); };
  write(std::vector<int64_t>(40, 4), 2);
  const std::vector<double> inputs = read_all(open(one)).inputs;
  EXPECT_FALSE(is_cached());
  open(one).save_index();
  EXPECT_TRUE(is_cached());
  EXPECT_EQ(read_all(open(one)).inputs, inputs);

  write_shard(folder / "train-39.h5", counting({1, width}), counting({1}));
  EXPECT_FALSE(is_cached());
  EXPECT_EQ(open(one).size(), 157);
  open(one).save_index();
  EXPECT_TRUE(is_cached());
  std::fstream(folder / "index", std::ios::in | std::ios::out).seekp(20) << "damaged";
  EXPECT_FALSE(is_cached());
}

}  // namespace
}  // namespace hpctrain::data::test
