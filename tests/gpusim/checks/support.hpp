#pragma once

#include <cuda_runtime_api.h>
#include <nccl.h>

#include <bit>
#include <cstdint>
#include <random>
#include <stdexcept>
#include <string>
#include <vector>

#include "core/handle.hpp"

namespace checks {

/// Throws unless `status` is zero, which is success in all of NVIDIA's libraries.
inline void ok(int status, const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
  if (status == 0) return;
  throw std::runtime_error("status " + std::to_string(status) + " at " + file + ':' + std::to_string(line));
}

using Stream = hpctrain::Handle<cudaStream_t, cudaStreamDestroy>;
using Event = hpctrain::Handle<cudaEvent_t, cudaEventDestroy>;
using Pinned = hpctrain::Handle<void*, cudaFreeHost>;

inline Stream make_stream(unsigned flags = cudaStreamNonBlocking) {
  return Stream::make([&](cudaStream_t* stream) { ok(cudaStreamCreateWithFlags(stream, flags)); });
}

inline Event record_event(const Stream& stream) {
  auto event = Event::make([](cudaEvent_t* made) { ok(cudaEventCreateWithFlags(made, cudaEventDisableTiming)); });
  ok(cudaEventRecord(event.get(), stream.get()));
  return event;
}

inline void order(const Stream& first, const Stream& then) {
  ok(cudaStreamWaitEvent(then.get(), record_event(first).get(), 0));
}

inline Pinned make_pinned(std::size_t bytes) {
  return Pinned::make([&](void** pointer) { ok(cudaMallocHost(pointer, bytes)); });
}

template <typename T>
class DeviceArray {
 public:
  explicit DeviceArray(std::size_t count)
      : count_(count), memory_(Memory::make([&](void** pointer) { ok(cudaMalloc(pointer, count * sizeof(T))); })) {}

  explicit DeviceArray(const std::vector<T>& values) : DeviceArray(values.size()) {
    ok(cudaMemcpy(get(), values.data(), count_ * sizeof(T), cudaMemcpyHostToDevice));
    ok(cudaStreamSynchronize(nullptr));
  }

  T* get() const { return static_cast<T*>(memory_.get()); }

  /// Waits for `stream` and no other.
  std::vector<T> read(cudaStream_t stream = nullptr) const {
    std::vector<T> values(count_);
    ok(cudaMemcpyAsync(values.data(), get(), count_ * sizeof(T), cudaMemcpyDeviceToHost, stream));
    ok(cudaStreamSynchronize(stream));
    return values;
  }

 private:
  using Memory = hpctrain::Handle<void*, cudaFree>;
  std::size_t count_;
  Memory memory_;
};

/// Floats kept on the device as fp32 or bf16.
class Numbers {
 public:
  Numbers(const std::vector<float>& values, bool bf16) : bf16_(bf16), halves_(encode(values, bf16)) {}

  void* get() const { return halves_.get(); }

  std::vector<float> read() const {
    const auto halves = halves_.read();
    std::vector<float> values;
    for (std::size_t i = 0; i < halves.size(); ++i) {
      const std::uint32_t low = bf16_ ? 0 : halves[i++];
      values.push_back(std::bit_cast<float>(std::uint32_t{halves[i]} << 16 | low));
    }
    return values;
  }

 private:
  static std::vector<std::uint16_t> encode(const std::vector<float>& values, bool bf16) {
    std::vector<std::uint16_t> halves;
    for (const float value : values) {
      if (!bf16) halves.push_back(std::bit_cast<std::uint32_t>(value));
      halves.push_back(std::bit_cast<std::uint32_t>(value) >> 16);
    }
    return halves;
  }

  bool bf16_;
  DeviceArray<std::uint16_t> halves_;
};

/// The values run from -2 to 2. They and their products are exact in every type, so only the result is rounded.
inline std::vector<float> small_integers(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<int>(random() % 5) - 2;
  return values;
}

/// A non-blocking NCCL communicator.
class Communicator {
 public:
  Communicator(const ncclUniqueId& id, int rank, int ranks) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t comm = nullptr;
    const ncclResult_t result = ncclCommInitRankConfig(&comm, ranks, id, rank, &config);
    if (result != ncclInProgress) ok(result);
    comm_ = hpctrain::Handle<ncclComm_t, ncclCommAbort>(comm);
  }

  ncclComm_t get() const { return comm_.get(); }

  ncclResult_t settle(ncclResult_t state = ncclInProgress) const {
    while (state == ncclInProgress) ok(ncclCommGetAsyncError(get(), &state));
    return state;
  }

  void sum(float* data, std::size_t count, const Stream& stream) const {
    ok(settle(ncclAllReduce(data, data, count, ncclFloat32, ncclSum, get(), stream.get())));
  }

 private:
  hpctrain::Handle<ncclComm_t, ncclCommAbort> comm_;
};

inline ncclUniqueId make_nccl_id() {
  ncclUniqueId id{};
  ok(ncclGetUniqueId(&id));
  return id;
}

}  // namespace checks
