// Devices as several processes see them, and NCCL between processes. The host has four GPUs.
#include <sys/wait.h>

#include <fstream>
#include <iterator>
#include <thread>

#include "tests/gpusim/checks/graph_support.hpp"
#include "tests/gpusim/checks/kernels.hpp"
#include "tests/gpusim/checks/scenario.hpp"
#include "tests/gpusim/nvml/nvml.hpp"

namespace checks {
namespace {

/// A forked process. Fork before the first CUDA call.
class Child {
 public:
  explicit Child(const Scenario& scenario) : pid_(fork()) {
    if (pid_ != 0) return;
    [&]() noexcept { scenario(); }();  // NOLINT(bugprone-exception-escape): a failure is to end the process
    _exit(0);
  }

  pid_t pid() const { return pid_; }

  int status() const {
    int status = 0;
    waitpid(pid_, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

 private:
  pid_t pid_;
};

/// Holds one process until another opens it.
class Gate {
 public:
  Gate() { ok(pipe(ends_)); }
  void open() const { require(write(ends_[1], "", 1) == 1); }
  void pass() const {
    char byte = 0;
    require(read(ends_[0], &byte, 1) == 1);
  }

 private:
  int ends_[2]{};
};

TEST(Contexts, AreTracedByTheHostsIndexAndOnlyWhenMade) {
  expect_clean([] {
    std::string folder = testing::TempDir() + "gpusim-XXXXXX";
    require(mkdtemp(folder.data()) != nullptr);
    simulate("trace=" + folder);
    setenv("CUDA_VISIBLE_DEVICES", "1,3", 1);
    int value = 0;
    ok(cudaGetDeviceCount(&value));
    ok(cudaDeviceGetAttribute(&value, cudaDevAttrComputeMode, 0));
    ok(cudaSetDevice(1));
    ok(cudaFree(nullptr));
    std::thread([&] { ok(cudaGetDevice(&value)); }).join();
    std::ifstream file(folder + "/contexts.txt");
    const std::vector<std::string> words{std::istream_iterator<std::string>(file), {}};
    unlink((folder + "/contexts.txt").c_str());
    rmdir(folder.c_str());
    require(value == 0 && words.size() == 3 && words[1] == std::to_string(getpid()) && words[2] == "3");
  });
}

std::vector<nvmlProcessInfo_t> processes_on(unsigned index) {
  nvmlDevice_t device = nullptr;
  ok(nvmlDeviceGetHandleByIndex_v2(index, &device));
  unsigned count = 0;
  const nvmlReturn_t result = nvmlDeviceGetComputeRunningProcesses_v3(device, &count, nullptr);
  require(result == (count == 0 ? NVML_SUCCESS : NVML_ERROR_INSUFFICIENT_SIZE));
  std::vector<nvmlProcessInfo_t> infos(count);
  ok(nvmlDeviceGetComputeRunningProcesses_v3(device, &count, infos.data()));
  return infos;
}

TEST(Contexts, HoldAnExclusiveGpuUntilTheirProcessEnds) {
  expect_clean([] {
    simulate("exclusive;busy=2");
    const Gate held, checked;
    const Child holder([&] { ok(cudaSetDevice(1)), held.open(), checked.pass(); });
    held.pass();
    ok(nvmlInit_v2());
    const auto holders = processes_on(1);
    const cudaError_t while_held = cudaSetDevice(1);
    checked.open();
    ok(holder.status());
    require(while_held == cudaErrorDevicesUnavailable && cudaSetDevice(2) == cudaErrorDevicesUnavailable);
    require(holders.size() == 1 && holders[0].pid == static_cast<unsigned>(holder.pid()));
    require(processes_on(1).empty() && processes_on(2).size() == 1);
    ok(cudaSetDevice(1));
  });
}

TEST(Nvml, IgnoresVisibilityAndSeesMemory) {
  expect_clean([] {
    simulate("memory=16G;busy=3");
    setenv("CUDA_VISIBLE_DEVICES", "3", 1);
    unsigned count = 0;
    require(nvmlDeviceGetCount_v2(&count) == NVML_ERROR_UNINITIALIZED);
    ok(nvmlInit_v2());
    ok(nvmlDeviceGetCount_v2(&count));
    nvmlDevice_t device = nullptr, again = nullptr;
    char uuid[96];
    ok(nvmlDeviceGetHandleByIndex_v2(3, &device));
    ok(nvmlDeviceGetUUID(device, uuid, sizeof uuid));
    ok(nvmlDeviceGetHandleByUUID(uuid, &again));
    require(count == 4 && again == device && std::string(uuid).starts_with("GPU-00000003-"));
    const DeviceArray<char> fits(size_t{7} << 30);
    void* more = nullptr;
    require(cudaMalloc(&more, 1 << 30) == cudaErrorMemoryAllocation);
    nvmlMemory_t memory{};
    ok(nvmlDeviceGetMemoryInfo(device, &memory));
    require(memory.total == size_t{16} << 30 && memory.free == 512 << 20);
  });
}

/// Runs `body` on ranks that each have their own GPU, and ends with the status of the last that failed.
void on_ranks(int ranks, const std::function<void(int, const Communicator&, const Stream&)>& body) {
  const ncclUniqueId id = make_nccl_id();
  std::vector<Child> children;
  children.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    children.emplace_back([&] {
      ok(cudaSetDevice(rank));
      const Communicator comm(id, rank, ranks);
      ok(comm.settle());
      body(rank, comm, make_stream());
    });
  }
  int failure = 0;
  for (const Child& child : children) {
    if (const int status = child.status()) failure = status;
  }
  _exit(failure);
}

TEST(Collectives, AllReduceOverProcesses) {
  expect_clean([] {
    on_ranks(4, [](int rank, const Communicator& comm, const Stream& stream) {
      const DeviceArray<float> floats(std::vector<float>(40000, rank + 1));
      const DeviceArray<double> doubles(std::vector{1e15 + rank});
      const Numbers halves({rank + 0.5F}, true);
      for (int round = 0; round < 5; ++round) comm.sum(floats.get(), 40000, stream);
      ok(ncclGroupStart());
      ok(ncclAllReduce(doubles.get(), doubles.get(), 1, ncclFloat64, ncclSum, comm.get(), stream.get()));
      ok(ncclAllReduce(halves.get(), halves.get(), 1, ncclBfloat16, ncclSum, comm.get(), stream.get()));
      require(ncclGroupEnd() == ncclInProgress);
      ok(comm.settle());
      require(floats.read(stream.get()) == std::vector<float>(40000, 10 * 256));
      require(doubles.read().front() == 4e15 + 6 && halves.read().front() == 8);
    });
  });
}

TEST(Collectives, ProgressWhileAPeersHostThreadIsBlocked) {
  expect_clean([] {
    const Gate done;
    on_ranks(2, [&](int rank, const Communicator& comm, const Stream& stream) {
      const DeviceArray<float> array(std::vector{1.0F});
      for (int round = 0; round < 3; ++round) comm.sum(array.get(), 1, stream);
      if (rank == 1) done.pass();
      require(array.read(stream.get()).front() == 8);
      done.open();
    });
  });
}

TEST(Collectives, AMissingPeerLeavesQueriesNotReady) {
  expect_clean([] {
    on_ranks(2, [](int rank, const Communicator& comm, const Stream& stream) {
      if (rank == 1) return;
      const DeviceArray<float> array(1);
      comm.sum(array.get(), 1, stream);
      for (int i = 0; i < 10; ++i) require(cudaStreamQuery(stream.get()) == cudaErrorNotReady);
      ok(ncclCommAbort(comm.get()));
      ok(cudaStreamSynchronize(stream.get()));
      _exit(0);
    });
  });
  expect_clean([] {
    const Communicator comm(make_nccl_id(), 0, 2);
    ncclResult_t state = ncclSuccess;
    for (int i = 0; i < 10; ++i) ok(ncclCommGetAsyncError(comm.get(), &state));
    require(state == ncclInProgress);
  });
}

TEST(Catches, TwoRanksOnOneGpu) {
  expect_clean([] {
    const ncclUniqueId id = make_nccl_id();
    const auto join = [&](int rank) {
      const Communicator comm(id, rank, 2);
      require(comm.settle() == ncclInvalidUsage && std::string(ncclGetLastError(nullptr)).starts_with("Duplicate GPU"));
    };
    const Child other([&] { join(1); });
    join(0);
    ok(other.status());
  });
}

TEST(Catches, MismatchedCollectives) {
  const auto body = [](int rank, const Communicator& comm, const Stream& stream) {
    const DeviceArray<float> array(2);
    comm.sum(array.get(), rank + 1, stream);
  };
  expect_status([&] { on_ranks(2, body); }, gpusim::violation_status, "mismatched ncclAllReduce number 1");
}

/// Each of two ranks captures an all-reduce twice, and then runs one in its own way: uncaptured (0), or graph 1 or 2.
void all_reduce_by(int first_way, int second_way) {
  on_ranks(2, [&](int rank, const Communicator& comm, const Stream& stream) {
    const DeviceArray<float> array(std::vector{1.0F});
    const auto sum = [&] { comm.sum(array.get(), 1, stream); };
    const Executable graphs[] = {capture(stream, sum), capture(stream, sum)};
    const int way = rank == 0 ? first_way : second_way;
    way == 0 ? sum() : ok(cudaGraphLaunch(graphs[way - 1].get(), stream.get()));
    require(array.read(stream.get()).front() == 2);
  });
}

TEST(Catches, RanksThatDoNotLaunchTheSameCapture) {
  expect_clean([] { all_reduce_by(0, 0); });
  expect_clean([] { all_reduce_by(2, 2); });
  expect_status([] { all_reduce_by(0, 1); }, gpusim::violation_status, "from the same capture");
  expect_status([] { all_reduce_by(1, 2); }, gpusim::violation_status, "from the same capture");
}

void end_communicator_by(ncclResult_t (*end)(ncclComm_t), bool graph_first) {
  on_ranks(1, [&](int, const Communicator& comm, const Stream& stream) {
    const DeviceArray<float> array(1);
    Executable graph = capture(stream, [&] { comm.sum(array.get(), 1, stream); });
    if (graph_first) graph.reset();
    ok(end(comm.get()));
    _exit(0);
  });
}

TEST(Catches, ACommunicatorThatEndsBeforeItsGraph) {
  for (const auto end : {ncclCommDestroy, ncclCommAbort}) {
    expect_clean([&] { end_communicator_by(end, true); });
    expect_violation([&] { end_communicator_by(end, false); }, "a graph still holds a collective");
  }
}

void capture_beside_nccl(bool poll) {
  on_ranks(1, [&](int, const Communicator& comm, const Stream& network) {
    const DeviceArray<float> summed(1), other(1);
    const Stream compute = make_stream();
    capture(compute, [&] {
      order(compute, network);
      ncclAllReduce(summed.get(), summed.get(), 1, ncclFloat32, ncclSum, comm.get(), network.get());
      if (poll) ok(comm.settle());
      ok(fill(other.get(), 1, 1, compute.get()));
      order(network, compute);
    });
  });
}

TEST(Catches, CapturingWhileNcclAddsToTheGraph) {
  expect_clean([] { capture_beside_nccl(true); });
  expect_violation([] { capture_beside_nccl(false); }, "uses a capture while ncclAllReduce");
}

void reduce_what_a_kernel_wrote(bool wait) {
  on_ranks(1, [&](int, const Communicator& comm, const Stream& network) {
    const DeviceArray<float> array(1);
    const Stream compute = make_stream();
    ok(fill(array.get(), 1, 3, compute.get()));
    if (wait) order(compute, network);
    comm.sum(array.get(), 1, network);
    order(network, compute);
    require(array.read(compute.get()).front() == 3);
  });
}

TEST(Catches, ACollectiveThatDoesNotWaitForItsInput) {
  expect_clean([] { reduce_what_a_kernel_wrote(true); });
  expect_violation([] { reduce_what_a_kernel_wrote(false); }, "changed in flight");
}

void call_after_all_reduce(bool poll, bool kernel) {
  on_ranks(1, [&](int, const Communicator& comm, const Stream& stream) {
    const DeviceArray<float> array(1);
    require(ncclAllReduce(array.get(), array.get(), 1, ncclFloat32, ncclSum, comm.get(), stream.get()) ==
            ncclInProgress);
    if (poll) ok(comm.settle());
    kernel ? ok(fill(array.get(), 1, 1, stream.get())) : comm.sum(array.get(), 1, stream);
  });
}

TEST(Catches, CallsWhileNcclIsInProgress) {
  expect_clean([] { call_after_all_reduce(true, true); });
  expect_clean([] { call_after_all_reduce(true, false); });
  expect_violation([] { call_after_all_reduce(false, true); }, "fill_kernel uses a stream while ncclAllReduce");
  expect_violation([] { call_after_all_reduce(false, false); }, "is called while ncclAllReduce is in progress");
}

}  // namespace
}  // namespace checks
