#include <cuda_runtime.h>

#include <type_traits>

#include "tests/gpusim/checks/kernels.hpp"

namespace checks {

template <typename... P>
cudaError_t launch(void (*kernel)(P...), dim3 grid, dim3 block, cudaStream_t stream,
                   std::type_identity_t<P>... values) {
  void* arguments[] = {&values...};
  return cudaLaunchKernel<void(P...)>(kernel, grid, block, arguments, 0, stream);
}

__global__ void fill_kernel(float* __restrict__ data, int count, float value) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) data[i] = value;
}

template <typename Values, typename T>
__global__ void scale_kernel(Values table, T factor, T* out) {
  out[threadIdx.x] = factor * table.values[threadIdx.x];
}

__global__ void number_kernel(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int i = ((block * blockDim.z + threadIdx.z) * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  out[i] = i;
}

template <int Threads>
__global__ void __launch_bounds__(Threads) sum_kernel(const float* in, float* sums) {
  __shared__ float warp_sums[Threads / 32];
  float sum = in[blockIdx.x * Threads + threadIdx.x];
#pragma unroll
  for (int step = 16; step > 0; step /= 2) sum += __shfl_down_sync(~0U, sum, step);
  if (threadIdx.x % 32 == 0) warp_sums[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < Threads / 32; ++warp) sum += warp_sums[warp];
  sums[blockIdx.x] = sum;
}

__global__ void shuffle_kernel(int* out) {
  const int lane = threadIdx.x;
  out[lane] = __shfl_down_sync(~0U, lane, 3, 8);
  out[32 + lane] = __shfl_xor_sync(~0U, lane, 5, 8);
}

__global__ void broadcast_kernel(unsigned writer, bool barrier, float* out) {
  __shared__ float shared;
  if (threadIdx.x == writer) shared = 7;
  if (barrier) __syncthreads();
  out[blockIdx.x * blockDim.x + threadIdx.x] = shared;
}

__global__ void half_warp_kernel(unsigned mask, int* out) {
  if (threadIdx.x < 16) out[threadIdx.x] = __shfl_xor_sync(mask, 1, 1);
  __syncthreads();
}

cudaError_t fill(float* data, int count, float value, cudaStream_t stream, int threads) {
  return launch(fill_kernel, (count + threads - 1) / threads, threads, stream, data, count, value);
}

cudaError_t scale_table(const Table& table, double factor, double* out) {
  return launch(scale_kernel<Table, double>, 1, sizeof table / sizeof(float), nullptr, table, factor, out);
}

cudaError_t number_threads(dim3 grid, dim3 block, int* out) { return launch(number_kernel, grid, block, nullptr, out); }

cudaError_t sum_blocks(const float* in, int blocks, float* sums) {
  return launch(sum_kernel<256>, blocks, 256, nullptr, in, sums);
}

cudaError_t shuffle_lanes(int* out) { return launch(shuffle_kernel, 1, 32, nullptr, out); }

cudaError_t broadcast(int writer, bool barrier, int blocks, float* out) {
  return launch(broadcast_kernel, blocks, 64, nullptr, writer, barrier, out);
}

cudaError_t shuffle_in_half_a_warp(unsigned mask, int* out) {
  return launch(half_warp_kernel, 1, 32, nullptr, mask, out);
}

}  // namespace checks
