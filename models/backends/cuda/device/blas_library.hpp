#pragma once

#include <cublas_v2.h>

namespace hpctrain::models::cuda {

/// The functions of cuBLAS that are used. It is not linked, because merely loading it takes 150 MiB and a tenth of a
/// second, which runs on the CPU and the commands that need no GPU would pay too.
struct BlasLibrary {
  decltype(&cublasCreate_v2) create;
  decltype(&cublasDestroy_v2) destroy;
  decltype(&cublasSetStream_v2) set_stream;
  decltype(&cublasSetWorkspace_v2) set_workspace;
  decltype(&cublasSetMathMode) set_math_mode;
  decltype(&cublasGemmEx_64) gemm;
  decltype(&cublasGemmStridedBatchedEx_64) batched_gemm;
  decltype(&cublasGetStatusString) status_string;
};

/// The first call loads it, from wherever a linked library would be found. Throws ExitCode::unavailable.
const BlasLibrary& blas_library();

}  // namespace hpctrain::models::cuda
