#include <algorithm>

#include "core/error.hpp"
#include "tests/models/operators/bench.hpp"

namespace hpctrain::models::test {
namespace {

Memory host_pattern(size_t bytes, size_t seed) {
  Memory memory = device().allocate_host(bytes);
  for (size_t i = 0; i < bytes; ++i) memory.get()[i] = static_cast<std::byte>(1 + (i + 7 * seed) % 251);
  return memory;
}

bool same_bytes(const Memory& a, const Memory& b, size_t bytes) { return std::memcmp(a.get(), b.get(), bytes) == 0; }

TEST(DeviceContract, DescribesItself) {
  EXPECT_FALSE(device().name().empty());
  EXPECT_TRUE(device().supports(Precision::fp32));
  EXPECT_TRUE(!device().has_fast_bf16() || device().supports(Precision::bf16));
  EXPECT_GT(device().free_memory(), 0U);
  EXPECT_GT(device().preferred_pass_bytes().value_or(1), 0U);
}

TEST(DeviceContract, MemoryIsAligned) {
  for (const size_t bytes : {1, 100, 4097}) {
    for (const Memory& memory : {device().allocate(bytes), device().allocate_host(bytes)}) {
      EXPECT_NE(memory.get(), nullptr);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(memory.get()) % memory_alignment, 0U);
    }
  }
}

TEST(DeviceContract, RefusesMoreMemoryThanItHasAndCarriesOn) {
  try {
    device().allocate(size_t{1} << 50);
    ADD_FAILURE() << "it gave a pebibyte";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ExitCode::unavailable);
  }
  EXPECT_NE(device().allocate(1), nullptr);
}

TEST(DeviceContract, CopiesAndFillsHappenInOrder) {
  constexpr size_t bytes = 70001;
  const Memory memory = device().allocate(bytes);
  const Memory source = host_pattern(bytes, 0), before = host_pattern(bytes, 1), after = host_pattern(bytes, 2);
  device().upload(memory.get(), source.get(), bytes);
  device().download(before.get(), memory.get(), bytes);
  device().fill_with_zeros(memory.get() + 3, bytes - 8);
  device().download(after.get(), memory.get(), bytes);
  finish_work();
  EXPECT_TRUE(same_bytes(before, source, bytes));
  std::fill_n(source.get() + 3, bytes - 8, std::byte{});
  EXPECT_TRUE(same_bytes(after, source, bytes));
}

TEST(DeviceContract, AnEventStartsPassedAndCanBePlacedAgain) {
  constexpr size_t bytes = 1000;
  const auto event = device().make_event();
  EXPECT_TRUE(event->query());
  const Memory memory = device().allocate(bytes), copy = host_pattern(bytes, 0);
  for (size_t round = 1; round <= 3; ++round) {
    const Memory source = host_pattern(bytes, round);
    device().upload(memory.get(), source.get(), bytes);
    device().download(copy.get(), memory.get(), bytes);
    event->record();
    while (!event->query()) std::this_thread::yield();
    EXPECT_TRUE(same_bytes(copy, source, bytes));
  }
}

TEST(DeviceContract, AFeederKeepsEachBatchUntilItsWorkIsDone) {
  constexpr size_t largest = 50000;
  const auto bytes_of = [](size_t batch) { return largest - batch % 3 * 777; };
  const auto feeder = device().make_feeder(largest);
  std::vector<Memory> batches, copies;
  for (size_t i = 0; i <= 3 * size_t{Feeder::slots}; ++i) {
    batches.push_back(host_pattern(largest, 1 + i));
    copies.push_back(host_pattern(largest, 0));
  }
  for (size_t i = 0; i < batches.size(); ++i) {
    device().download(copies[i].get(), feeder->feed({batches[i].get(), bytes_of(i)}), bytes_of(i));
  }
  finish_work();
  for (size_t i = 0; i < batches.size(); ++i) EXPECT_TRUE(same_bytes(copies[i], batches[i], bytes_of(i))) << i;
}

TEST(DeviceContract, AStartedThreadRunsAndCanBeStopped) {
  bool stopped = false;
  device().start_thread([&](const std::stop_token& token) {
    while (!token.stop_requested()) std::this_thread::yield();
    stopped = true;
  });
  EXPECT_TRUE(stopped);
}

}  // namespace
}  // namespace hpctrain::models::test
