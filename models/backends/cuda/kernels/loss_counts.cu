#include "models/backends/cuda/kernels/loss.cuh"

namespace hpctrain::models::cuda {

using AtomicWord = unsigned long long;  // NOLINT(google-runtime-int): the type that CUDA's atomics take

struct AtomicAdder {
  __device__ __forceinline__ static void add(double* total, double term) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 600
    // These cards cannot add doubles atomically.
    auto* word = reinterpret_cast<AtomicWord*>(total);
    for (AtomicWord expected = 0;;) {
      const double sum = __builtin_bit_cast(double, expected) + term;
      const AtomicWord found = atomicCAS(word, expected, __builtin_bit_cast(AtomicWord, sum));
      if (found == expected) return;
      expected = found;
    }
#else
    atomicAdd(total, term);
#endif
  }
};

/// A prime, and room for every pair of up to 32 classes.
inline constexpr int pair_slots = 1031;
inline constexpr AtomicWord no_pair = ~AtomicWord{0};

/// A block counts each pair of label and prediction in shared memory, in a slot that goes to the first pair to ask for
/// it. Frequent pairs ask early, so those left to count in global memory seldom meet there.
template <typename T>
__global__ void __launch_bounds__(block_threads)
    count_classes_kernel(LossOperands operands, int team, ClassCounts counts) {
  __shared__ AtomicWord owners[pair_slots];
  __shared__ unsigned positions[pair_slots];
  for (int slot = threadIdx.x; slot < pair_slots; slot += blockDim.x) {
    owners[slot] = no_pair;
    positions[slot] = 0;
  }
  __syncthreads();
  for_each_position<T>(operands, team, [&](const TeamPosition<T>& at) {
    if (!at.reports()) return;
    const AtomicWord pair = static_cast<AtomicWord>(at.label) << 32 | at.best.label;
    const unsigned slot = (static_cast<unsigned>(at.label) * at.classes + at.best.label) % pair_slots;
    const AtomicWord owner = atomicCAS(&owners[slot], no_pair, pair);
    if (owner == no_pair || owner == pair) {
      atomicAdd(&positions[slot], 1U);
    } else {
      counts.count<AtomicAdder>(at.label, at.best.label, 1);
    }
  });
  __syncthreads();
  for (int slot = threadIdx.x; slot < pair_slots; slot += blockDim.x) {
    if (positions[slot] > 0) counts.count<AtomicAdder>(owners[slot] >> 32, owners[slot] & 0xffffffffU, positions[slot]);
  }
}

void count_classes(const Queue& queue, const LossOperands& operands, const ClassCounts& counts) {
  visit_precision(operands.precision, [&]<typename T>(std::type_identity<T>) {
    launch(count_classes_kernel<T>, "count_classes_kernel", queue, grid_of_teams(queue, operands), operands,
           team_for(operands.channels), counts);
  });
}

}  // namespace hpctrain::models::cuda
