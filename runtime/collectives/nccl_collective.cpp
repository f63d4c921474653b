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

/// ncclCommAbort can wait for ever for the host's other ranks. It runs on a detached thread, so that the error is still
/// reported.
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
  return;  // No thread could be started, so process exit has to clean up.
}

/// Only ncclCommAbort is valid in every state. A clean shutdown releases the handle and calls ncclCommDestroy.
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

/// Whether NCCL has finished the last call, which is `call`. Until then it accepts no other.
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

/// A non-blocking communicator launches each all-reduce from a thread of its own, and nothing else may use it or its
/// stream meanwhile. So all-reduces wait in a list while the host goes on queueing the backward pass; only `join`
/// waits.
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
    if (all_reduces_.empty()) return;
    launch_every_all_reduce();
    HPCTRAIN_CUDA_CHECK(cudaEventRecord(reduced_.get(), stream_.get()));
    HPCTRAIN_CUDA_CHECK(cudaStreamWaitEvent(compute_, reduced_.get(), 0));
    all_reduces_.clear();
    launched_ = 0;
  }

 private:
  struct AllReduce {
    void* values;
    size_t count;
    ncclDataType_t type;
    std::span<float> unrounded{};  ///< the fp32 originals, if `values` are bf16
  };

  void start(const AllReduce& all_reduce) {
    if (all_reduce.count == 0) return;
    if (written_.size() == all_reduces_.size()) written_.push_back(models::cuda::make_event_handle());
    HPCTRAIN_CUDA_CHECK(cudaEventRecord(written_[all_reduces_.size()].get(), compute_));
    all_reduces_.push_back(all_reduce);
    // During capture NCCL's thread adds nodes to the graph, which only one thread may do at a time.
    if (models::cuda::is_capturing(compute_))
      launch_every_all_reduce();
    else
      launch_waiting_all_reduces();
  }

  void launch_every_all_reduce() {
    if (launch_waiting_all_reduces()) return;
    waiter_.wait_until("NCCL to start an all-reduce", [&] { return launch_waiting_all_reduces(); });
  }

  /// Returns whether every all-reduce is now on the stream.
  bool launch_waiting_all_reduces() {
    while (nccl_is_ready(communicator_.get(), "ncclAllReduce", ExitCode::failure)) {
      const models::cuda::Queue queue{stream_.get(), multiprocessors_};
      if (std::exchange(must_widen_, false))
        models::cuda::widen_from_bf16(queue, all_reduces_[launched_ - 1].values, all_reduces_[launched_ - 1].unrounded);
      if (launched_ == all_reduces_.size()) return true;
      const AllReduce& all_reduce = all_reduces_[launched_];
      HPCTRAIN_CUDA_CHECK(cudaStreamWaitEvent(stream_.get(), written_[launched_].get(), 0));
      if (!all_reduce.unrounded.empty()) models::cuda::round_to_bf16(queue, all_reduce.unrounded, all_reduce.values);
      check_nccl(ncclAllReduce(all_reduce.values, all_reduce.values, all_reduce.count, all_reduce.type, ncclSum,
                               communicator_.get(), stream_.get()),
                 "ncclAllReduce", ExitCode::failure);
      must_widen_ = !all_reduce.unrounded.empty();
      ++launched_;
    }
    return false;
  }

  /// Finalizes the communicator if that can be done in time. Otherwise the handle aborts it.
  void close() noexcept {
    const auto deadline = std::chrono::steady_clock::now() + nccl_closing_time;
    if (launched_ < all_reduces_.size() || !wait_until_idle(deadline)) return;
    const ncclResult_t result = ncclCommFinalize(communicator_.get());
    if (result != ncclSuccess && result != ncclInProgress) return;
    if (wait_until_idle(deadline)) ncclCommDestroy(communicator_.release());
  }

  bool wait_until_idle(std::chrono::steady_clock::time_point deadline) const noexcept {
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
  /// High priority lets the all-reduce's few thread blocks run between those of the backward pass.
  models::cuda::Stream stream_ = models::cuda::make_stream(models::cuda::Priority::high);
  models::cuda::EventHandle reduced_ = models::cuda::make_event_handle();
  std::vector<AllReduce> all_reduces_;  ///< since the last join
  /// Each all-reduce waits for one of these events, which the compute stream records once it has written the input.
  std::vector<models::cuda::EventHandle> written_;
  size_t launched_ = 0;
  bool must_widen_ = false;        ///< the last result goes back to fp32 once NCCL frees the stream
  NcclCommunicator communicator_;  ///< last, so that it ends before its stream
};

}  // namespace

std::unique_ptr<Collective> make_nccl_collective(models::cuda::CudaDevice& device, RankGroup& ranks, Waiter& waiter) {
  return std::make_unique<NcclCollective>(device, ranks, waiter);
}

}  // namespace hpctrain::collectives
