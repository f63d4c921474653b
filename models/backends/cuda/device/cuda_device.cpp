#include "models/backends/cuda/device/cuda_device.hpp"

#include <future>

#include "models/backends/cuda/attention/attention_planner.hpp"
#include "models/backends/cuda/conv/convolution.hpp"
#include "models/backends/cuda/device/allocator.hpp"
#include "models/backends/cuda/device/captured_graph.hpp"
#include "models/backends/cuda/device/gpu.hpp"
#include "models/backends/cuda/ops/linear.hpp"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/backends/fusions.hpp"
#include "models/ops/registry.hpp"

#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace hpctrain::models::cuda {
namespace {

class CudaEvent final : public Event {
 public:
  explicit CudaEvent(cudaStream_t stream) : stream_(stream) {}

  /// In a graph capture, the flag makes each replay record the event. Elsewhere CUDA refuses it.
  void record() override {
    const unsigned flags = is_capturing(stream_) ? cudaEventRecordExternal : cudaEventRecordDefault;
    HPCTRAIN_CUDA_CHECK(cudaEventRecordWithFlags(event_.get(), stream_, flags));
  }

  bool query() override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status == cudaErrorNotReady) return false;
    check(status, "cudaEventQuery");
    return true;
  }

 private:
  cudaStream_t stream_;
  EventHandle event_ = make_event_handle();
};

/// Prefetches a batch into one buffer, on a copy stream, while the device computes from the other. A device-to-device
/// copy, which is far faster, then moves it across. So every batch has the same address, as a CUDA graph needs.
class StreamFeeder final : public Feeder {
 public:
  StreamFeeder(cudaStream_t compute, Allocator& allocator, size_t slot_bytes)
      : compute_(compute),
        slot_bytes_(slot_bytes),
        arriving_(allocator.on_device(slot_bytes)),
        current_(allocator.on_device(slot_bytes)) {}

  const std::byte* feed(std::span<const std::byte> batch) override {
    if (batch.size() > slot_bytes_) throw Error(ExitCode::failure, "a batch is larger than its feeder was made for");
    if (batch.empty()) return current_.get();
    HPCTRAIN_CUDA_CHECK(cudaStreamWaitEvent(copies_.get(), moved_.get(), 0));
    HPCTRAIN_CUDA_CHECK(
        cudaMemcpyAsync(arriving_.get(), batch.data(), batch.size(), cudaMemcpyHostToDevice, copies_.get()));
    HPCTRAIN_CUDA_CHECK(cudaEventRecord(arrived_.get(), copies_.get()));
    HPCTRAIN_CUDA_CHECK(cudaStreamWaitEvent(compute_, arrived_.get(), 0));
    HPCTRAIN_CUDA_CHECK(
        cudaMemcpyAsync(current_.get(), arriving_.get(), batch.size(), cudaMemcpyDeviceToDevice, compute_));
    HPCTRAIN_CUDA_CHECK(cudaEventRecord(moved_.get(), compute_));
    return current_.get();
  }

 private:
  cudaStream_t compute_;
  size_t slot_bytes_;
  Memory arriving_, current_;
  Stream copies_ = make_stream(Priority::normal);
  EventHandle arrived_ = make_event_handle();
  EventHandle moved_ = make_event_handle();
};

class GpuDevice final : public CudaDevice {
 public:
  explicit GpuDevice(int ordinal)
      : gpu_(claim_gpu(ordinal)),
        stream_(make_stream(Priority::normal)),
        queue_(working_queue()),
        blas_(queue_, allocator_, gpu_.major),
        planner_(queue_, gpu_),
        attention_(planner_.handle(), gpu_) {}

  std::string name() const override { return gpu_.name; }
  bool has_fast_bf16() const override { return gpu_.major >= 8; }
  /// Older cards have no tf32 either, but fp32 serves in its place.
  bool supports(Precision precision) const override { return precision != Precision::bf16 || has_fast_bf16(); }
  size_t free_memory() const override { return allocator_.free_device_bytes(); }
  std::optional<size_t> preferred_pass_bytes() const override { return std::nullopt; }
  cudaStream_t stream() const override { return stream_.get(); }
  int multiprocessors() const override { return gpu_.multiprocessors; }

  Memory allocate(size_t bytes) override {
    Memory memory = allocator_.on_device(bytes);
    // The allocation has freed any earlier model's memory and so waited for its work, which makes its engines safe to
    // free.
    planner_.forget_unused();
    return memory;
  }
  Memory allocate_host(size_t bytes) override { return allocator_.pinned(bytes); }

  void fill_with_zeros(std::byte* memory, size_t bytes) override {
    if (bytes > 0) HPCTRAIN_CUDA_CHECK(cudaMemsetAsync(memory, 0, bytes, stream()));
  }
  void upload(std::byte* to, const std::byte* from, size_t bytes) override {
    if (bytes > 0) HPCTRAIN_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, stream()));
  }
  void download(std::byte* to, const std::byte* from, size_t bytes) override {
    if (bytes > 0) HPCTRAIN_CUDA_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, stream()));
  }

  std::jthread start_thread(std::function<void(std::stop_token)> body) override {
    std::promise<cudaError_t> promise;
    std::future<cudaError_t> selected = promise.get_future();
    std::jthread thread(
        [ordinal = gpu_.ordinal, promise = std::move(promise), body = std::move(body)](std::stop_token stop) mutable {
          const cudaError_t status = cudaSetDevice(ordinal);
          promise.set_value(status);
          if (status == cudaSuccess) body(std::move(stop));
        });
    check(selected.get(), "cudaSetDevice on a new thread");
    return thread;
  }

  passes::Fusions fusions() const override { return cuda::fusions(); }
  std::unique_ptr<Operator> make_operator(const Step& step, const OperatorOptions& options) override {
    OperatorContext context{queue_, options, blas_, planner_, attention_};
    if (options.precision == Precision::tf32 && gpu_.major < 8) context.options.precision = Precision::fp32;
    return std::visit([&](const auto& kind) { return cuda::make_operator(kind, context); }, step);
  }

  void choose_fastest(RankGroup& ranks) override { planner_.timer().choose_fastest(ranks); }

  std::unique_ptr<Event> make_event() override { return std::make_unique<CudaEvent>(stream()); }

  std::unique_ptr<Feeder> make_feeder(size_t largest_batch_bytes) override {
    return std::make_unique<StreamFeeder>(stream(), allocator_, largest_batch_bytes);
  }

  std::unique_ptr<CapturedGraph> capture(const std::function<void()>& queue_work) override {
    return capture_graph(stream(), queue_work);
  }

#ifdef NVTX_VERSION
  void begin_range(const char* name) override { nvtxRangePushA(name); }
  void end_range() override { nvtxRangePop(); }
#endif

 private:
  /// A kernel is tried before cuBLAS and cuDNN start, since they would not say what is wrong with a card.
  Queue working_queue() const {
    const Queue queue{stream_.get(), gpu_.multiprocessors};
    require_kernels(gpu_, queue);
    return queue;
  }

  Gpu gpu_;
  Stream stream_;
  Queue queue_;
  mutable Allocator allocator_;
  Blas blas_;
  ConvolutionPlanner planner_;
  AttentionPlanner attention_;
};

}  // namespace

std::unique_ptr<CudaDevice> make_device(int ordinal) { return std::make_unique<GpuDevice>(ordinal); }

}  // namespace hpctrain::models::cuda
