#include "runtime/collectives/nccl_collective.hpp"

#include <fmt/core.h>
#include <nccl.h>

#include <chrono>
#include <exception>
#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "models/backends/cuda/device/captured_graph.hpp"
#include "models/backends/cuda/device/streams.hpp"
#include "models/backends/cuda/kernels/rounding.hpp"

namespace hpctrain::collectives {
namespace {

constexpr std::chrono::seconds nccl_aborting_time{2};

/// ncclCommAbort can wait for ever for the host's other ranks. Then it is left behind, so that the fault gets told.
void abort_nccl_in_time(ncclComm_t communicator) noexcept try {
  int device = 0;
  if (cudaGetDevice(&device) != cudaSuccess) return;
  std::packaged_task<void()> task([=] {
    if (cudaSetDevice(device) == cudaSuccess) ncclCommAbort(communicator);
  });
  const std::future<void> aborted = task.get_future();
  std::thread(std::move(task)).detach();
  aborted.wait_for(nccl_aborting_time);
} catch (const std::exception&) {
  return;  // With no thread to be had, the end of the process tidies up.
}

/// Abort is the one way out that is right in every state. A clean end releases the handle and destroys instead.
using NcclCommunicator = Handle<ncclComm_t, abort_nccl_in_time>;

constexpr std::chrono::seconds nccl_closing_time{10};

void check_nccl(ncclResult_t result, std::string_view call, ExitCode code) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string_view detail = ncclGetLastError(nullptr);
  throw Error(code,
              fmt::format("{} failed: {}{}{}", call, ncclGetErrorString(result), detail.empty() ? "" : ": ", detail),
              "Run with NCCL_DEBUG=INFO to see what NCCL tried. If it chose a network that does not join the hosts, "
              "name the right one in NCCL_SOCKET_IFNAME.");
}

/// Whether NCCL has finished with the last call, which is `call`. Until then it takes no other.
bool nccl_is_ready(ncclComm_t communicator, std::string_view call, ExitCode code) {
  ncclResult_t state = ncclSuccess;
  check_nccl(ncclCommGetAsyncError(communicator, &state), "ncclCommGetAsyncError", code);
  check_nccl(state, call, code);
  return state == ncclSuccess;
}

ncclUniqueId share_nccl_id(RankGroup& ranks) {
  ncclUniqueId id{};
  if (ranks.rank() == 0) check_nccl(ncclGetUniqueId(&id), "ncclGetUniqueId", ExitCode::unavailable);
  ranks.broadcast({id.internal, sizeof id.internal}).copy(id.internal, sizeof id.internal);
  return id;
}

NcclCommunicator connect_nccl(RankGroup& ranks, Waiter& waiter) {
  constexpr std::string_view call = "ncclCommInitRankConfig";
  const ncclUniqueId id = share_nccl_id(ranks);
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = 0;
  auto communicator = NcclCommunicator::make([&](ncclComm_t* made) {
    check_nccl(ncclCommInitRankConfig(made, ranks.size(), id, ranks.rank(), &config), call, ExitCode::unavailable);
  });
  waiter.wait_until("NCCL to connect the GPUs (check NCCL_SOCKET_IFNAME)",
                    [&] { return nccl_is_ready(communicator.get(), call, ExitCode::unavailable); });
  return communicator;
}

/// A non-blocking communicator launches each sum from a thread of its own, and nothing else may use it or its stream
/// meanwhile. So sums wait in a list, and the host goes on queueing the backward pass; only `join` waits for NCCL.
class NcclCollective final : public Collective {
 public:
  NcclCollective(models::cuda::CudaDevice& device, RankGroup& ranks, Waiter& waiter)
      : waiter_(waiter),
        compute_(device.stream()),
        multiprocessors_(device.multiprocessors()),
        communicator_(connect_nccl(ranks, waiter)) {}

  ~NcclCollective() override {
    if (std::uncaught_exceptions() == exceptions_at_start_) close();
  }

  void start_all_reduce(std::span<float> values) override { start({values.data(), values.size(), ncclFloat32}); }
  void start_all_reduce(std::span<double> values) override { start({values.data(), values.size(), ncclFloat64}); }
  void start_rounded_all_reduce(std::span<float> values, std::byte* rounded) override {
    start({rounded, values.size(), ncclBfloat16, values});
  }

  void poll() override { launch_waiting_all_reduces(); }

  void join() override {
    if (sums_.empty()) return;
    launch_every_all_reduce();
    HPCTRAIN_CUDA_CHECK(cudaEventRecord(summed_.get(), stream_.get()));
    HPCTRAIN_CUDA_CHECK(cudaStreamWaitEvent(compute_, summed_.get(), 0));
    sums_.clear();
    launched_ = 0;
  }

 private:
  struct Sum {
    void* values;
    size_t count;
    ncclDataType_t type;
    std::span<float> unrounded{};  ///< what `values` stand for, if they are rounded
  };

  void start(const Sum& sum) {
    if (sum.count == 0) return;
    if (written_.size() == sums_.size()) written_.push_back(models::cuda::make_event_handle());
    HPCTRAIN_CUDA_CHECK(cudaEventRecord(written_[sums_.size()].get(), compute_));
    sums_.push_back(sum);
    // In a graph capture NCCL's thread adds to the graph, and a graph is for one thread at a time.
    if (models::cuda::is_capturing(compute_))
      launch_every_all_reduce();
    else
      launch_waiting_all_reduces();
  }

  void launch_every_all_reduce() {
    if (launch_waiting_all_reduces()) return;
    waiter_.wait_until("NCCL to start an all-reduce", [&] { return launch_waiting_all_reduces(); });
  }

  /// Whether all are now on the stream.
  bool launch_waiting_all_reduces() {
    while (nccl_is_ready(communicator_.get(), "ncclAllReduce", ExitCode::failure)) {
      const models::cuda::Queue queue{stream_.get(), multiprocessors_};
      if (std::exchange(must_widen_, false))
        models::cuda::widen_from_bf16(queue, sums_[launched_ - 1].values, sums_[launched_ - 1].unrounded);
      if (launched_ == sums_.size()) return true;
      const Sum& sum = sums_[launched_];
      HPCTRAIN_CUDA_CHECK(cudaStreamWaitEvent(stream_.get(), written_[launched_].get(), 0));
      if (!sum.unrounded.empty()) models::cuda::round_to_bf16(queue, sum.unrounded, sum.values);
      check_nccl(
          ncclAllReduce(sum.values, sum.values, sum.count, sum.type, ncclSum, communicator_.get(), stream_.get()),
          "ncclAllReduce", ExitCode::failure);
      must_widen_ = !sum.unrounded.empty();
      ++launched_;
    }
    return false;
  }

  /// Ends in good order if that can be done in time. Otherwise the handle aborts.
  void close() noexcept {
    const auto deadline = std::chrono::steady_clock::now() + nccl_closing_time;
    if (launched_ < sums_.size() || !falls_idle(deadline)) return;
    const ncclResult_t result = ncclCommFinalize(communicator_.get());
    if (result != ncclSuccess && result != ncclInProgress) return;
    if (falls_idle(deadline)) ncclCommDestroy(communicator_.release());
  }

  bool falls_idle(std::chrono::steady_clock::time_point deadline) const noexcept {
    for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
      ncclResult_t state = ncclSuccess;
      if (ncclCommGetAsyncError(communicator_.get(), &state) != ncclSuccess) return false;
      if (state == ncclInProgress) continue;
      if (state != ncclSuccess) return false;
      const cudaError_t status = cudaStreamQuery(stream_.get());
      if (status != cudaErrorNotReady) return status == cudaSuccess;
    }
    return false;
  }

  Waiter& waiter_;
  cudaStream_t compute_;
  int multiprocessors_;
  int exceptions_at_start_ = std::uncaught_exceptions();
  /// High priority lets a sum's few blocks in between those of the backward pass.
  models::cuda::Stream stream_ = models::cuda::make_stream(models::cuda::Priority::high);
  models::cuda::EventHandle summed_ = models::cuda::make_event_handle();
  std::vector<Sum> sums_;  ///< since the last join
  std::vector<models::cuda::EventHandle>
      written_;  ///< for each of them, where the device's stream stood when it was started
  size_t launched_ = 0;
  bool must_widen_ = false;        ///< the last sum launched, once NCCL has let go of the stream
  NcclCommunicator communicator_;  ///< last, so that it ends before its stream
};

}  // namespace

std::unique_ptr<Collective> make_nccl_collective(models::cuda::CudaDevice& device, RankGroup& ranks, Waiter& waiter) {
  return std::make_unique<NcclCollective>(device, ranks, waiter);
}

}  // namespace hpctrain::collectives
