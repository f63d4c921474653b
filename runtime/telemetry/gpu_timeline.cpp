#include <deque>
#include <vector>

#include "models/backends/cuda/device/streams.hpp"
#include "runtime/telemetry/timeline.hpp"

namespace hpctrain::telemetry {
namespace {

class GpuTimeline final : public Timeline {
 public:
  explicit GpuTimeline(cudaStream_t stream) : stream_(stream), last_(record()) {}

  void mark(cluster::Seconds& account) override {
    // Reading events slows the launches, so it is put off; but a step of many passes must not pile up more than this.
    constexpr size_t most_unread = 1 << 14;
    while (marks_.size() > most_unread && cudaEventQuery(marks_.front().event.get()) == cudaSuccess) read_oldest();
    marks_.push_back({record(), &account});
  }

  void settle() override {
    while (!marks_.empty()) read_oldest();
  }

 private:
  struct Mark {
    models::cuda::EventHandle event;
    cluster::Seconds* account;
  };

  models::cuda::EventHandle record() {
    if (spare_.empty()) {
      spare_.push_back(models::cuda::EventHandle::make(
          [](cudaEvent_t* made) { HPCTRAIN_CUDA_CHECK(cudaEventCreateWithFlags(made, cudaEventDefault)); }));
    }
    models::cuda::EventHandle event = std::move(spare_.back());
    spare_.pop_back();
    HPCTRAIN_CUDA_CHECK(cudaEventRecord(event.get(), stream_));
    return event;
  }

  void read_oldest() {
    Mark& oldest = marks_.front();
    float milliseconds = 0;
    HPCTRAIN_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, last_.get(), oldest.event.get()));
    *oldest.account += cluster::Seconds(milliseconds / 1e3);
    spare_.push_back(std::move(last_));
    last_ = std::move(oldest.event);
    marks_.pop_front();
  }

  cudaStream_t stream_;
  std::vector<models::cuda::EventHandle> spare_;
  models::cuda::EventHandle last_;
  std::deque<Mark> marks_;
};

}  // namespace

std::unique_ptr<Timeline> make_gpu_timeline(const models::cuda::CudaDevice& device) {
  return std::make_unique<GpuTimeline>(device.stream());
}

}  // namespace hpctrain::telemetry
