// Included ahead of each .cu file that the host compiler builds, to supply what nvcc has built in.
#pragma once

#define __global__ __attribute__((used))
#define __shared__ thread_local
#define __launch_bounds__(...)

#include <cuda_runtime.h>
#include <math.h>

#include <cstring>
#include <type_traits>
#include <typeinfo>
#include <utility>

#include "tests/gpusim/device/block.hpp"
#include "tests/gpusim/device/signature.hpp"

static constexpr const uint3& threadIdx = gpusim::position.thread;
static constexpr const uint3& blockIdx = gpusim::position.block;
static constexpr const dim3& blockDim = gpusim::position.block_size;
static constexpr const dim3& gridDim = gpusim::position.grid_size;
constexpr int warpSize = 32;

namespace gpusim {

template <typename... P>
void invoke_kernel(void* kernel, [[maybe_unused]] void** arguments) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    reinterpret_cast<void (*)(P...)>(kernel)(*static_cast<P*>(arguments[I])...);
  }
  (std::index_sequence_for<P...>{});
}

template <typename... P>
inline const bool signature_registered = register_signature(
    typeid(void(P...)).name(), {Parameter{sizeof(P), std::is_pointer_v<P>}...},  // NOLINT(bugprone-sizeof-expression)
    invoke_kernel<P...>);

/// `offset` is the source's place in the caller's segment of `width` lanes. Beyond it a lane keeps its own value.
template <typename T>
T shuffle(unsigned mask, T value, int offset, int width) {
  static_assert(std::is_arithmetic_v<T>);
  const int source = (position.lane & -width) + offset;
  std::uint64_t bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = exchange_in_warp(mask, bits, offset < width ? source : position.lane);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

/// Never called: its instantiations register the function types of the kernels that the file launches. As in CUDA
/// 12.0, the caller must name the kernel's type.
template <typename Kernel>
cudaError_t register_launch(std::type_identity_t<Kernel>* kernel, dim3, dim3, void**, size_t = 0,
                            cudaStream_t = nullptr) {
  const auto registered = []<typename... P>(void (*)(P...)) { return signature_registered<P...>; };
  return registered(kernel) ? cudaSuccess : cudaErrorUnknown;
}

}  // namespace gpusim

#define cudaLaunchKernel gpusim::register_launch

inline void __syncthreads() { gpusim::sync_block(); }

template <typename T>
T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = warpSize) {
  return gpusim::shuffle(mask, value, (gpusim::position.lane & (width - 1)) + delta, width);
}

template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int lane_mask, int width = warpSize) {
  return gpusim::shuffle(mask, value, (gpusim::position.lane ^ lane_mask) - (gpusim::position.lane & -width), width);
}

// A kernel's threads take turns, and give way only at barriers and shuffles.
inline unsigned atomicAdd(unsigned* total, unsigned term) { return std::exchange(*total, *total + term); }
inline double atomicAdd(double* total, double term) { return std::exchange(*total, *total + term); }
inline unsigned long long atomicCAS(unsigned long long* word, unsigned long long expected, unsigned long long value) {
  return std::exchange(*word, *word == expected ? value : *word);
}

template <typename A, typename B>
requires(std::is_integral_v<A>&& std::is_integral_v<B>) std::common_type_t<A, B> min(A a, B b) { return b < a ? b : a; }
