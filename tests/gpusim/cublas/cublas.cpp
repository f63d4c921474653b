#include <cublas_v2.h>

#include <algorithm>
#include <set>

#include "tests/gpusim/device/faults.hpp"
#include "tests/gpusim/device/library_handle.hpp"
#include "tests/gpusim/device/violation.hpp"
#include "tests/gpusim/device/wrong_kernel.hpp"
#include "tests/gpusim/math/matrix.hpp"
#include "tests/gpusim/math/number.hpp"

using gpusim::Number;

struct cublasContext : gpusim::LibraryHandle {
  gpusim::Operand workspace{"the workspace", nullptr, 0};
  bool tf32 = false;
};

namespace {

auto& blas_handles = *new std::set<cublasHandle_t>;

template <typename Body>
cublasStatus_t with_handle(const char* call, cublasHandle_t handle, const Body& body) {
  const auto lock = gpusim::lock_device();
  if (handle == nullptr) return CUBLAS_STATUS_NOT_INITIALIZED;
  if (!blas_handles.contains(handle)) gpusim::violation("%s is given a handle that was destroyed or never made", call);
  return body();
}

/// A column-major matrix as it is stored, whether or not the GEMM transposes it.
struct Stored {
  const void* data;
  Number type;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t leading;
  bool transposed;

  Stored(const void* pointer, Number number, cublasOperation_t operation, std::int64_t op_rows, std::int64_t op_columns,
         std::int64_t ld)
      : data(pointer),
        type(number),
        rows(operation == CUBLAS_OP_N ? op_rows : op_columns),
        columns(operation == CUBLAS_OP_N ? op_columns : op_rows),
        leading(ld),
        transposed(operation != CUBLAS_OP_N) {}

  bool valid() const { return rows >= 0 && columns >= 0 && leading >= std::max<std::int64_t>(1, rows); }
  bool aligned() const { return reinterpret_cast<std::uintptr_t>(data) % bytes_of(type) == 0; }

  Stored moved(std::int64_t elements) const {
    Stored next = *this;
    next.data = static_cast<const std::byte*>(data) + elements * bytes_of(type);
    return next;
  }

  /// It reaches to the end of the batch's last matrix, which starts `last` elements on.
  gpusim::Operand operand(const char* name, std::int64_t last) const {
    const std::size_t elements = rows * columns == 0 ? 0 : last + (columns - 1) * leading + rows;
    return {name, const_cast<void*>(data), elements * bytes_of(type)};
  }

  gpusim::Run column_after_transposing(std::int64_t j) const {
    void* pointer = const_cast<void*>(data);
    return transposed ? gpusim::Run{pointer, type, j, leading, columns}
                      : gpusim::Run{pointer, type, j * leading, 1, rows};
  }
};

/// A column of a column-major matrix is a row of a `Matrix`, so this computes C' = op(B)' op(A)'.
void gemm(const Stored& a, const Stored& b, const Stored& c, std::int64_t k, float alpha, float beta) {
  const std::int64_t m = c.rows;
  const std::int64_t n = c.columns;
  gpusim::Matrix left(n, k);
  gpusim::Matrix right(k, m);
  gpusim::Matrix product(n, m);
  if (alpha != 0) {
    for (std::int64_t j = 0; j < n; ++j) load(b.column_after_transposing(j), left.row(j));
    for (std::int64_t j = 0; j < k; ++j) load(a.column_after_transposing(j), right.row(j));
    multiply_add({left.row(0), n, k, left.stride(), 1}, right, product);
  }
  for (std::int64_t j = 0; j < n; ++j) blend(product.row(j), alpha, beta, c.column_after_transposing(j));
}

/// Whether cuBLAS's table of types has such a row.
bool types_supported(cudaDataType a, cudaDataType b, cudaDataType c, cublasComputeType_t compute) {
  const auto modelled = [](cudaDataType type) {
    return type == CUDA_R_32F || type == CUDA_R_16BF || type == CUDA_R_16F;
  };
  if (!modelled(a) || !modelled(b) || !modelled(c) || compute == CUBLAS_COMPUTE_32F_FAST_16F ||
      compute == CUBLAS_COMPUTE_32F_FAST_16BF || compute == CUBLAS_COMPUTE_16F) {
    gpusim::violation("cublasGemmEx is modelled only for fp32, tf32, bf16 and fp16, with sums in fp32");
  }
  const bool plain = compute == CUBLAS_COMPUTE_32F || compute == CUBLAS_COMPUTE_32F_PEDANTIC;
  if (a != b) return false;
  return a != CUDA_R_32F ? plain && (c == a || c == CUDA_R_32F)
                         : c == CUDA_R_32F && (plain || compute == CUBLAS_COMPUTE_32F_FAST_TF32);
}

/// Returns the precision in which A and B enter the GEMM.
Number factor_type(cudaDataType type, cublasComputeType_t compute, bool tf32_mode) {
  if (type == CUDA_R_16BF) return Number::bf16;
  if (type == CUDA_R_16F) return Number::f16;
  const bool tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32 || (tf32_mode && compute == CUBLAS_COMPUTE_32F);
  return tf32 ? Number::tf32 : Number::f32;
}

}  // namespace

const char* cublasGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "success";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "the library was not initialized";
    case CUBLAS_STATUS_ALLOC_FAILED: return "the resource allocation failed";
    case CUBLAS_STATUS_INVALID_VALUE: return "an unsupported value or parameter was passed to the function";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "the requested functionality is not supported";
    default: return "<unknown>";
  }
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
  if (const gpusim::Fault fault = gpusim::fault_in("cublasCreate"); fault != gpusim::Fault::none) {
    return fault == gpusim::Fault::full ? CUBLAS_STATUS_ALLOC_FAILED : CUBLAS_STATUS_NOT_INITIALIZED;
  }
  const auto lock = gpusim::lock_device();
  gpusim::Context* context = nullptr;
  if (gpusim::current_context("cublasCreate", context) != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = *blas_handles.insert(new cublasContext{{context}}).first;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
  return with_handle("cublasDestroy", handle, [&] {
    gpusim::wait_for_all(*handle->context);
    blas_handles.erase(handle);
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
  return with_handle("cublasSetStream", handle, [&] {
    handle->stream = streamId;
    handle->workspace.bytes = 0;  // Documented: setting the stream always goes back to the default workspace.
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t workspaceSizeInBytes) {
  return with_handle("cublasSetWorkspace", handle, [&] {
    if (reinterpret_cast<std::uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
    handle->workspace.data = workspace;
    handle->workspace.bytes = workspaceSizeInBytes;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
  return with_handle("cublasSetMathMode", handle, [&] {
    const int base = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    if (base != CUBLAS_DEFAULT_MATH && base != CUBLAS_PEDANTIC_MATH && base != CUBLAS_TF32_TENSOR_OP_MATH) {
      return CUBLAS_STATUS_INVALID_VALUE;
    }
    handle->tf32 = base == CUBLAS_TF32_TENSOR_OP_MATH;
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasGemmStridedBatchedEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb,
                                             int64_t m, int64_t n, int64_t k, const void* alpha, const void* A,
                                             cudaDataType Atype, int64_t lda, long long strideA, const void* B,
                                             cudaDataType Btype, int64_t ldb, long long strideB, const void* beta,
                                             void* C, cudaDataType Ctype, int64_t ldc, long long strideC,
                                             int64_t batchCount, cublasComputeType_t computeType,
                                             cublasGemmAlgo_t /*algo*/) {
  return with_handle("cublasGemmEx", handle, [&] {
    if (transa > CUBLAS_OP_C || transb > CUBLAS_OP_C || batchCount < 0) return CUBLAS_STATUS_INVALID_VALUE;
    if (alpha == nullptr || beta == nullptr) return CUBLAS_STATUS_INVALID_VALUE;
    if (!types_supported(Atype, Btype, Ctype, computeType)) return CUBLAS_STATUS_NOT_SUPPORTED;
    const Number type = factor_type(Atype, computeType, handle->tf32);
    const Stored a(A, type, transa, m, k, lda);
    const Stored b(B, type, transb, k, n, ldb);
    const Stored c(C, Ctype == CUDA_R_32F ? Number::f32 : type, CUBLAS_OP_N, m, n, ldc);
    if (!a.valid() || !b.valid() || !c.valid()) return CUBLAS_STATUS_INVALID_VALUE;
    if (m == 0 || n == 0 || batchCount == 0) return CUBLAS_STATUS_SUCCESS;
    if (!a.aligned() || !b.aligned() || !c.aligned()) gpusim::violation("cublasGemmEx is given a misaligned matrix");
    if (batchCount > 1 && strideC < (n - 1) * ldc + m && (strideC < m || ldc < batchCount * strideC))
      gpusim::violation("cublasGemmStridedBatchedEx is given results that overlap");
    const float scale = *static_cast<const float*>(alpha);
    const float keep = *static_cast<const float*>(beta);
    const auto run = [=] {
      for (int64_t i = 0; i < batchCount; ++i)
        gemm(a.moved(i * strideA), b.moved(i * strideB), c.moved(i * strideC), k, scale, keep);
    };
    const int64_t last = batchCount - 1;
    enqueue_library_call(*handle, "cublasGemmEx", {a.operand("A", last * strideA), b.operand("B", last * strideB)},
                         {c.operand("C", last * strideC)}, handle->workspace,
                         gpusim::spoil_if_chosen("cublasGemmEx", run));
    return CUBLAS_STATUS_SUCCESS;
  });
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m,
                               int64_t n, int64_t k, const void* alpha, const void* A, cudaDataType Atype, int64_t lda,
                               const void* B, cudaDataType Btype, int64_t ldb, const void* beta, void* C,
                               cudaDataType Ctype, int64_t ldc, cublasComputeType_t computeType,
                               cublasGemmAlgo_t algo) {
  return cublasGemmStridedBatchedEx_64(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B, Btype, ldb, 0, beta,
                                       C, Ctype, ldc, 0, 1, computeType, algo);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int m, int n,
                            int k, const void* alpha, const void* A, cudaDataType Atype, int lda, const void* B,
                            cudaDataType Btype, int ldb, const void* beta, void* C, cudaDataType Ctype, int ldc,
                            cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
  return cublasGemmEx_64(handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc,
                         computeType, algo);
}
