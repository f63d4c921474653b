#pragma once

#include <cublas_v2.h>

#include "core/options.hpp"
#include "models/backends/cuda/device/allocator.hpp"
#include "models/ops/matmul.hpp"

namespace hpctrain::models::cuda {

void check(cublasStatus_t status, const char* call);

/// Runs cuBLAS on the device's stream. A workspace of its own keeps it from allocating, and its results deterministic.
class Blas {
 public:
  /// A dense matrix in cuBLAS's column-major order, to be taken as it is or transposed.
  struct Factor {
    const void* values;
    cublasOperation_t operation;
  };

  struct Gemm {
    Precision precision;
    int64_t rows, columns, depth;
    bool accumulates;  ///< adds to a float result; else it writes one of the operands' type
  };

  Blas(const Queue& queue, Allocator& allocator, int compute_major);

  void multiply(const Gemm& gemm, Factor left, Factor right, void* result);
  void multiply(Precision precision, const MatMul& step, const PassSize& pass, const Addresses& at);

 private:
  static void destroy(cublasHandle_t handle);

  Memory workspace_;
  Handle<cublasHandle_t, destroy> handle_;
};

}  // namespace hpctrain::models::cuda
