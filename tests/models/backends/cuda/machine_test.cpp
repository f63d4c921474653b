// For a simulated host of three GPUs in exclusive mode, of which another process holds GPU 0.
#include <gmock/gmock.h>

#include <future>
#include <latch>

#include "core/error.hpp"
#include "models/backends/cuda/device/cuda_device.hpp"
#include "models/backends/cuda/device/streams.hpp"
#include "runtime/collectives/nccl_collective.hpp"

namespace hpctrain::models {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class PatientWaiter final : public Waiter {
 public:
  void wait_until(std::string_view, const std::function<bool()>& done) override {
    while (!done()) std::this_thread::yield();
  }
};

/// One of two ranks that are threads. It can broadcast once, which is all that NCCL needs.
class ThreadRank final : public RankGroup {
 public:
  ThreadRank(int rank, std::promise<std::string>& message) : rank_(rank), message_(message) {}
  int rank() const override { return rank_; }
  int size() const override { return 2; }
  std::string broadcast(std::string_view bytes) override {
    if (rank_ == 1) return message_.get_future().get();
    message_.set_value(std::string(bytes));
    return std::string(bytes);
  }
  std::vector<std::string> all_gather(std::string_view) override { throw std::logic_error("all_gather"); }
  void barrier() override { throw std::logic_error("barrier"); }

 private:
  int rank_;
  std::promise<std::string>& message_;
};

void on_two_ranks(const std::function<void(cuda::CudaDevice&, RankGroup&, Waiter&)>& body) {
  std::promise<std::string> message;
  const auto run_rank = [&](int rank) {
    ThreadRank ranks(rank, message);
    PatientWaiter waiter;
    body(*cuda::make_device(1 + rank), ranks, waiter);
  };
  const std::jthread first(run_rank, 0);
  const std::jthread second(run_rank, 1);
}

TEST(CudaMachine, ListsItsGpusAsNvidiaSmiNamesThem) {
  const cuda::Visibility visible = cuda::visible_gpus();
  ASSERT_EQ(visible.gpus.size(), 3U) << visible.fault;
  EXPECT_THAT(visible.gpus[2].uuid, testing::MatchesRegex("GPU-00000002(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
}

TEST(CudaMachine, AGpuThatIsHeldIsRefusedWithItsNameAndAdvice) {
  try {
    cuda::make_device(0);
    FAIL() << "the GPU was taken";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ExitCode::unavailable);
    EXPECT_THAT(error.what(), AllOf(HasSubstr("H100"), HasSubstr("GPU-00000000"), HasSubstr("compute capability 9.0"),
                                    HasSubstr("exclusive mode")));
    EXPECT_THAT(error.advice(), HasSubstr("CUDA_VISIBLE_DEVICES"));
  }
}

TEST(CudaMachine, AFailedCallLeavesNoErrorForTheNextToFind) {
  const std::jthread rank([] {
    const auto device = cuda::make_device(1);
    void* block = nullptr;
    EXPECT_THROW(HPCTRAIN_CUDA_CHECK(cudaMalloc(&block, size_t{1} << 50)), Error);
    EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  });
}

TEST(Nccl, AllReducesAreOrderedWithTheComputeStream) {
  on_two_ranks([](cuda::CudaDevice& device, RankGroup& ranks, Waiter& waiter) {
    const auto collective = collectives::make_nccl_collective(device, ranks, waiter);
    const Memory host = device.allocate_host(3 * sizeof(float));
    const Memory memory = device.allocate(3 * sizeof(float));
    const std::span values(reinterpret_cast<float*>(host.get()), 3);
    for (const float round : {1.0F, 2.0F}) {
      for (size_t i = 0; i < values.size(); ++i) {
        values[i] = round * static_cast<float>((i + 1) * (ranks.rank() == 0 ? 1 : 10));
        device.upload(memory.get() + i * sizeof(float), host.get() + i * sizeof(float), sizeof(float));
        collective->start_all_reduce(std::span(reinterpret_cast<float*>(memory.get()) + i, 1));
      }
      collective->join();
      device.download(host.get(), memory.get(), values.size_bytes());
      const auto event = device.make_event();
      event->record();
      waiter.wait_until("the sums", [&] { return event->query(); });
      EXPECT_THAT(values, ElementsAre(11 * round, 22 * round, 33 * round));
    }
  });
}

TEST(Nccl, ARankCanAbortAnAllReduceThatTheOtherNeverJoins) {
  std::latch left(1);
  on_two_ranks([&](cuda::CudaDevice& device, RankGroup& ranks, Waiter& waiter) {
    const auto give_up = [&] {
      const auto collective = collectives::make_nccl_collective(device, ranks, waiter);
      const Memory host = device.allocate_host(sizeof(double));
      const Memory memory = device.allocate(sizeof(double));
      if (ranks.rank() == 0) {
        collective->start_all_reduce(std::span(reinterpret_cast<double*>(memory.get()), 1));
        collective->join();
      } else {
        left.wait();
      }
      throw Error(ExitCode::failure, "the deadline has passed");
    };
    EXPECT_THROW(give_up(), Error);
    if (ranks.rank() == 0) left.count_down();
  });
}

}  // namespace
}  // namespace hpctrain::models
