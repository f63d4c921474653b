#include "models/backends/cuda/ops/linear.hpp"

#include <fmt/core.h>

#include "models/backends/cuda/device/blas_library.hpp"
#include "models/backends/cuda/ops/operators.hpp"
#include "models/ops/gemm.hpp"

// Read in column-major order, the weights are inputs x outputs, x is inputs x rows and y is outputs x rows.

namespace hpctrain::models::cuda {
namespace {

cudaDataType data_type(Precision precision) {
  return precision == Precision::bf16 ? CUDA_R_16BF : precision == Precision::fp16 ? CUDA_R_16F : CUDA_R_32F;
}

cublasComputeType_t compute_type(Precision precision) {
  return precision == Precision::tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
}

}  // namespace

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) blame_address_space_limit(call);
  const bool cannot_start = status == CUBLAS_STATUS_NOT_INITIALIZED || status == CUBLAS_STATUS_ALLOC_FAILED ||
                            status == CUBLAS_STATUS_ARCH_MISMATCH;
  throw Error(cannot_start ? ExitCode::unavailable : ExitCode::failure,
              fmt::format("{} failed: {}", call, blas_library().status_string(status)),
              "Check with nvidia-smi that the GPU has free memory. CUBLASLT_LOG_LEVEL=1 makes cuBLAS say more.");
}

Blas::Blas(const Queue& queue, Allocator& allocator, int compute_major) {
  const BlasLibrary& blas = blas_library();
  // cuBLAS's manual recommends these sizes.
  const size_t workspace_bytes = size_t{compute_major >= 9 ? 32U : 4U} << 20;
  workspace_ = allocator.on_device(workspace_bytes);
  handle_ = decltype(handle_)::make([&](cublasHandle_t* handle) { check(blas.create(handle), "cublasCreate"); });
  // The order matters, because setting the stream resets the workspace.
  check(blas.set_stream(handle_.get(), queue.stream), "cublasSetStream");
  check(blas.set_workspace(handle_.get(), workspace_.get(), workspace_bytes), "cublasSetWorkspace");
  check(blas.set_math_mode(handle_.get(), CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION), "cublasSetMathMode");
}

void Blas::destroy(cublasHandle_t handle) { blas_library().destroy(handle); }

void Blas::multiply(const Gemm& gemm, Factor left, Factor right, void* result) {
  const int64_t m = gemm.rows;
  const int64_t n = gemm.columns;
  const int64_t k = gemm.depth;
  const cudaDataType type = data_type(gemm.precision);
  const float alpha = 1;
  const float beta = gemm.accumulates ? 1 : 0;
  check(blas_library().gemm(handle_.get(), left.operation, right.operation, m, n, k, &alpha, left.values, type,
                            left.operation == CUBLAS_OP_N ? m : k, right.values, type,
                            right.operation == CUBLAS_OP_N ? k : n, &beta, result, gemm.accumulates ? CUDA_R_32F : type,
                            m, compute_type(gemm.precision), CUBLAS_GEMM_DEFAULT),
        "cublasGemmEx_64");
}

// cuBLAS sees each row-major matrix transposed, so it computes y' = b' a'.
void Blas::multiply(Precision precision, const MatMul& step, const PassSize& pass, const Addresses& at) {
  const MatrixStrides a = step.a.strides(pass), b = step.b.strides(pass);
  const auto operation = [](const MatrixStrides& of) { return of.column == 1 ? CUBLAS_OP_N : CUBLAS_OP_T; };
  const auto leading = [](const MatrixStrides& of) { return of.column == 1 ? of.row : of.column; };
  const cudaDataType type = data_type(precision);
  const float beta = 0;
  check(blas_library().batched_gemm(handle_.get(), operation(b), operation(a), step.columns(), step.rows(),
                                    step.depth(), &step.factor, at.of<void>(step.b.buffer), type, leading(b), b.matrix,
                                    at.of<void>(step.a.buffer), type, leading(a), a.matrix, &beta, at.of<void>(step.y),
                                    type, step.columns(), step.rows() * step.columns(), step.matrices(pass),
                                    compute_type(precision), CUBLAS_GEMM_DEFAULT),
        "cublasGemmStridedBatchedEx_64");
}

std::unique_ptr<Operator> operator_for(const MatMul& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    context.blas.multiply(context.options.precision, step, {pass.samples}, at);
  });
}

std::unique_ptr<Operator> operator_for(const Forward<LinearGeometry>& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    context.blas.multiply({context.options.precision, step.geometry.outputs, pass.samples * step.geometry.rows,
                           step.geometry.inputs, false},
                          {at.of<void>(step.weights), CUBLAS_OP_T}, {at.of<void>(step.x), CUBLAS_OP_N},
                          at.of<void>(step.y));
  });
}

std::unique_ptr<Operator> operator_for(const BackwardData<LinearGeometry>& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    context.blas.multiply({context.options.precision, step.geometry.inputs, pass.samples * step.geometry.rows,
                           step.geometry.outputs, false},
                          {at.of<void>(step.weights), CUBLAS_OP_N}, {at.of<void>(step.dy), CUBLAS_OP_N},
                          at.of<void>(step.dx));
  });
}

std::unique_ptr<Operator> operator_for(const BackwardWeights<LinearGeometry>& step, const OperatorContext& context) {
  return as_operator(0, [step, context](const Pass& pass, const Addresses& at, std::byte*) {
    context.blas.multiply({context.options.precision, step.geometry.inputs, step.geometry.outputs,
                           pass.samples * step.geometry.rows, true},
                          {at.of<void>(step.x), CUBLAS_OP_N}, {at.of<void>(step.dy), CUBLAS_OP_T},
                          at.of<void>(step.dweights));
  });
}

}  // namespace hpctrain::models::cuda
