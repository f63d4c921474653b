#pragma once

/// Marks a formula that both back ends compile. It is always inlined, so that loops over it vectorise.
#ifdef __CUDACC__
#define HPCTRAIN_HOST_DEVICE __host__ __device__ __forceinline__
#else
#define HPCTRAIN_HOST_DEVICE inline __attribute__((always_inline))
#endif
