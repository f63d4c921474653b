#include "io/data/loader.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <cstring>

#include "io/data/sampling/permutation.hpp"
#include "tests/io/data/shard_files.hpp"
#include "tests/support/faults.hpp"
#include "tests/support/plain_host.hpp"

namespace hpctrain::data::test {
namespace {

/// Sample n has the input n and the label n.
class LoaderTest : public ::testing::Test, public support::PlainHost {
 protected:
  static constexpr int64_t size = 200;

  void start(config::Shuffle shuffle, const std::vector<Request>& requests) {
    write_shard(folder / "train-0.h5", x, counting({size}));
    dataset = std::make_unique<Dataset>(open_dataset(settings_for(folder), {size}));
    const auto next = [this, requests]() -> std::optional<Request> {
      const size_t number = asked++;
      return number < requests.size() ? std::optional(requests[number]) : std::nullopt;
    };
    loader = std::make_unique<Loader>(*dataset, LoaderOptions{shuffle, 5, 150, 3}, next, *this, *this);
  }

  Batch take() {
    for (;; std::this_thread::yield()) {
      if (const std::optional<Batch> batch = loader->try_take()) return *batch;
    }
  }

  std::vector<int64_t> samples_of(const Batch& batch) const {
    EXPECT_EQ(batch.bytes.size(), batch_bytes(*dataset, batch.request.count));
    EXPECT_EQ(batch.offset(field::target) % memory_alignment, 0U);
    const auto* inputs = reinterpret_cast<const float*>(batch.bytes.data());
    const auto* labels = reinterpret_cast<const int32_t*>(batch.bytes.data() + batch.offset(field::target));
    std::vector<int64_t> samples(labels, labels + batch.request.count);
    EXPECT_EQ(std::vector<int64_t>(inputs, inputs + batch.request.count), samples);
    EXPECT_EQ(batch.offset(field::keys) % memory_alignment, 0U);
    const auto* key = reinterpret_cast<const SampleKey*>(batch.bytes.data() + batch.offset(field::keys));
    for (const int64_t sample : samples) EXPECT_THAT(*key++, ::testing::FieldsAre(sample, batch.request.epoch));
    return samples;
  }

  support::ScratchFolder folder;
  Array x = counting({size, 1});
  std::atomic<size_t> asked = 0;
  std::unique_ptr<Dataset> dataset;
  std::unique_ptr<Loader> loader;
};

TEST_F(LoaderTest, DeliversEachRequestInItsEpochsOrder) {
  const std::vector<Request> requests{{0, 0, 150}, {0, 150, 50}, {0, 200, 0}, {1, 0, 150}, {1, 199, 1}, {0, 7, 65}};
  start(config::Shuffle::automatic, requests);
  for (const Request& request : requests) {
    const Batch batch = take();
    EXPECT_EQ(batch.request, request);
    const Permutation order(5, request.epoch, size);
    std::vector<int64_t> wanted(request.count);
    for (int64_t at = 0; at < request.count; ++at) wanted[at] = order[request.first + at];
    EXPECT_EQ(samples_of(batch), wanted);
    loader->release_oldest();
  }
  EXPECT_FALSE(loader->try_take());
  EXPECT_EQ(allocations, 3);
}

TEST_F(LoaderTest, DeliversChunkedInputsWithoutTargets) {
  x.chunk = {7, 1};
  add_array(hdf5::create_file(folder / "train-0.h5").get(), "x", x);
  dataset = std::make_unique<Dataset>(open_dataset(settings_for(folder), {size}, TargetKind::none));
  const auto next = [] { return Request{0, 13, 3}; };
  loader = std::make_unique<Loader>(*dataset, LoaderOptions{config::Shuffle::none, 0, 3}, next, *this, *this);
  const Batch batch = take();
  const auto* inputs = reinterpret_cast<const float*>(batch.bytes.data());
  EXPECT_THAT(std::vector(inputs, inputs + 3), ::testing::ElementsAre(13, 14, 15));
  EXPECT_EQ(batch.offset(field::keys), batch.offset(field::target));
}

TEST_F(LoaderTest, KeepsBatchesUntilTheyAreReleasedAndStopsWhileFull) {
  start(config::Shuffle::none, {{0, 0, 1}, {0, 1, 1}, {0, 2, 2}, {0, 4, 1}, {0, 5, 1}});
  take();
  const Batch second = take();
  const Batch third = take();
  EXPECT_FALSE(loader->try_take());
  loader->release_oldest();
  EXPECT_THAT(samples_of(take()), ::testing::ElementsAre(4));
  EXPECT_THAT(samples_of(second), ::testing::ElementsAre(1));
  EXPECT_THAT(samples_of(third), ::testing::ElementsAre(2, 3));
  loader.reset();
  EXPECT_EQ(asked, 4U);
}

TEST_F(LoaderTest, AFaultShowsOnlyInItsBatchsTurn) {
  x.values[25] = NAN;
  start(config::Shuffle::none, {{0, 0, 10}, {0, 10, 10}, {0, 20, 10}, {0, 30, 10}});
  while (asked < 3) std::this_thread::yield();
  EXPECT_EQ(take().request.first, 0);
  EXPECT_EQ(take().request.first, 10);
  support::expect_fault(support::fault_of([&] { take(); }), ExitCode::bad_data, {"row 25"});
}

TEST_F(LoaderTest, RefusesARequestLargerThanItsBuffers) {
  start(config::Shuffle::full, {{0, 0, 151}});
  support::expect_fault(support::fault_of([&] { take(); }), ExitCode::failure, {"151 samples"});
}

}  // namespace
}  // namespace hpctrain::data::test
