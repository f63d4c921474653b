#pragma once

#include <cuda_runtime_api.h>

namespace checks {

/// Large enough to be passed in memory, as the product's argument structs are.
struct Table {
  float values[900];
};

/// Sets `count` floats.
cudaError_t fill(float* data, int count, float value, cudaStream_t stream = nullptr, int threads = 64);

/// The same, launched with chevrons from another file.
void fill_with_chevrons(float* data, int count, float value);

/// One thread for each value of the table.
cudaError_t scale_table(const Table& table, double factor, double* out);

/// Each thread writes its place in the grid, x fastest, at that place.
cudaError_t number_threads(dim3 grid, dim3 block, int* out);

/// Each block sums 256 floats, through shuffles and shared memory.
cudaError_t sum_blocks(const float* in, int blocks, float* sums);

/// For 32 lanes in segments of 8: what each gets by shuffling its number down by 3, then by xor 5.
cudaError_t shuffle_lanes(int* out);

/// In each block of 64, thread `writer` shares the number 7, which all write out, with or without a barrier between.
cudaError_t broadcast(int writer, bool barrier, int blocks, float* out);

/// Half of a warp shuffles with `mask`, while the other half waits at a barrier.
cudaError_t shuffle_in_half_a_warp(unsigned mask, int* out);

}  // namespace checks
