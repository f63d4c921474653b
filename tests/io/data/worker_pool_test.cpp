#include "io/data/worker_pool.hpp"

#include <gmock/gmock.h>

#include <cmath>
#include <latch>
#include <set>

#include "tests/io/data/shard_files.hpp"
#include "tests/support/faults.hpp"
#include "tests/support/plain_host.hpp"

namespace hpctrain::data::test {
namespace {

// The latch opens only once three threads are inside at once.
TEST(WorkerPool, AllItsThreadsShareWhatOneTaskForks) {
  support::PlainHost host;
  WorkerPool pool(3, host);
  for (const int64_t forking : {0, 1, 2}) {
    std::latch together(3);
    std::vector<std::thread::id> threads(3);
    pool.run(3, [&](int64_t task) {
      if (task != forking) return;
      WorkerPool::fork(3, [&](int64_t part) {
        threads[part] = std::this_thread::get_id();
        together.arrive_and_wait();
      });
    });
    EXPECT_EQ(std::set(threads.begin(), threads.end()).size(), 3);
  }
}

TEST(WorkerPool, TheFirstFaultWinsAtEveryLevel) {
  support::PlainHost host;
  WorkerPool pool(4, host);
  const auto fail = [](int64_t task) {
    WorkerPool::fork(9, [&](int64_t part) {
      if (task >= 2 && part >= 5) throw Error(ExitCode::bad_data, std::to_string(10 * task + part));
    });
  };
  for (int round = 0; round < 200; ++round) EXPECT_STREQ(support::fault_of([&] { pool.run(6, fail); }).what(), "25");
  EXPECT_STREQ(support::fault_of([&] { fail(3); }).what(), "35");
}

TEST(WorkerPool, ItsThreadsReadOneLargeSampleAsOneThreadWould) {
  support::PlainHost host;
  WorkerPool pool(4, host);
  for (const std::vector<hsize_t>& chunk : {std::vector<hsize_t>{}, {1, 1, 50, 77}, {2, 2, 300, 128}}) {
    const support::ScratchFolder folder;
    Array x = counting({3, 3, 500, 401});
    x.axes = "NCHW";
    x.chunk = chunk;
    x.values.back() = NAN;
    write_shard(folder / "train-0.h5", x, counting({3}));
    const Dataset dataset = open_dataset(settings_for(folder), {3});
    const int64_t size = std::ssize(x.values) / 3;
    Samples found;
    pool.run(1, [&](int64_t) { found = read_samples(dataset, {1}); });
    EXPECT_TRUE(std::ranges::equal(found.inputs, std::span(x.values).subspan(size, size)));
    support::expect_fault(support::fault_of([&] { pool.run(1, [&](int64_t) { read_samples(dataset, {2}); }); }),
                          ExitCode::bad_data, {"row 2", "channel 2"});
  }
}

}  // namespace
}  // namespace hpctrain::data::test
