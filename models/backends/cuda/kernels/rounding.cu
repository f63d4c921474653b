#include "models/backends/cuda/kernels/launch.cuh"
#include "models/backends/cuda/kernels/pack.cuh"
#include "models/backends/cuda/kernels/rounding.hpp"

namespace hpctrain::models::cuda {

constexpr int converted_together = 8;

template <typename From, typename To>
__global__ void __launch_bounds__(block_threads) convert_kernel(int64_t count, const void* from, void* to) {
  constexpr int N = converted_together;
#pragma unroll 1
  for (int64_t index = grid_thread() * N; index < count; index += grid_threads() * N) {
    const auto given = load<From, N>(from, index);
    Pack<To, N> converted{};
#pragma unroll
    for (int i = 0; i < N; ++i) converted.set(i, given[i]);
    store(to, index, converted);
  }
}

void round_to_bf16(const Queue& queue, std::span<const float> values, void* rounded) {
  const int64_t count = std::ssize(values);
  launch(convert_kernel<float, BFloat16>, "convert_kernel", queue, flat_grid(queue, count / converted_together), count,
         values.data(), rounded);
}

void widen_from_bf16(const Queue& queue, const void* rounded, std::span<float> values) {
  const int64_t count = std::ssize(values);
  launch(convert_kernel<BFloat16, float>, "convert_kernel", queue, flat_grid(queue, count / converted_together), count,
         rounded, values.data());
}

}  // namespace hpctrain::models::cuda
