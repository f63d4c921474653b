#include "models/backends/cpu/device/host_memory.hpp"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace hpctrain::models::cpu {
namespace {

class HostMemory : public testing::Test {
 protected:
  void SetUp() override { write("proc/meminfo", "MemTotal: 4000 kB\nMemFree: 10 kB\nMemAvailable:    1000 kB\n"); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& file, const std::string& text) const {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << text;
  }

  std::filesystem::path root_ = testing::TempDir() + "host_memory_" + std::to_string(getpid());
};

TEST_F(HostMemory, IsWhatTheHostHasWhereNoCgroupLimitsIt) {
  EXPECT_EQ(available_host_memory(root_), 1024000U);
  write("proc/self/cgroup", "0::/user\n");
  write("sys/fs/cgroup/user/memory.max", "max\n");
  EXPECT_EQ(available_host_memory(root_), 1024000U);
}

TEST_F(HostMemory, KeepsToTheJobsLimitAboveTheTaskAndCountsPageCacheAsFree) {
  write("proc/self/cgroup", "0::/job/step/task\n");
  write("sys/fs/cgroup/job/memory.max", "50000\n");
  write("sys/fs/cgroup/job/memory.current", "45000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 5000\ninactive_file 30000\nactive_file 10000\n");
  write("sys/fs/cgroup/job/step/task/memory.max", "max\n");
  EXPECT_EQ(available_host_memory(root_), 45000U);
}

TEST_F(HostMemory, ReadsVersionOneInAContainerThatSeesOnlyItsOwnCgroup) {
  write("proc/self/cgroup", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n");
  write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9000\n");
  write("sys/fs/cgroup/memory/memory.usage_in_bytes", "3000\n");
  write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 500\n");
  EXPECT_EQ(available_host_memory(root_), 6500U);
}

TEST_F(HostMemory, IsZeroInACgroupOverItsLimit) {
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/memory.max", "100\n");
  write("sys/fs/cgroup/memory.current", "101\n");
  EXPECT_EQ(available_host_memory(root_), 0U);
}

TEST(HostPages, GoBackToTheKernelWhenTheyAreFreed) {
  constexpr size_t bytes = size_t{8} << 20;
  allocate_pages(3 * bytes).reset();  // From now on glibc takes smaller blocks from its heap.
  Memory block = allocate_pages(bytes);
  const Memory next = allocate_pages(bytes);
  std::fill_n(block.get(), bytes, std::byte{1});
  const auto is_resident = [middle = block.get() + bytes / 2] {
    unsigned char state = 0;
    return mincore(middle, 1, &state) == 0 && (state & 1) != 0;
  };
  EXPECT_TRUE(is_resident());
  block.reset();
  EXPECT_FALSE(is_resident());
}

}  // namespace
}  // namespace hpctrain::models::cpu
