#include "models/backends/cuda/device/blas_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <string>

#include "core/error.hpp"

namespace hpctrain::models::cuda {
namespace {

void* found_by_loader(void* address) {
  if (address != nullptr) return address;
  throw Error(ExitCode::unavailable, fmt::format("cuBLAS cannot be loaded: {}", dlerror()),
              "Load the CUDA module that hpctrain was built with, or add its libraries to LD_LIBRARY_PATH. If they are "
              "there, raise the limit on the address space (ulimit -v).");
}

// The library is never unloaded, as cuDNN uses it too.
BlasLibrary load_blas() {
  const std::string file = fmt::format("libcublas.so.{}", CUBLAS_VER_MAJOR);
  void* library = found_by_loader(dlopen(file.c_str(), RTLD_LAZY | RTLD_GLOBAL));
  const auto find = [library]<typename Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(found_by_loader(dlsym(library, name)));
  };
  BlasLibrary blas{};
  find(blas.create, "cublasCreate_v2");
  find(blas.destroy, "cublasDestroy_v2");
  find(blas.set_stream, "cublasSetStream_v2");
  find(blas.set_workspace, "cublasSetWorkspace_v2");
  find(blas.set_math_mode, "cublasSetMathMode");
  find(blas.gemm, "cublasGemmEx_64");
  find(blas.batched_gemm, "cublasGemmStridedBatchedEx_64");
  find(blas.status_string, "cublasGetStatusString");
  return blas;
}

}  // namespace

const BlasLibrary& blas_library() {
  static const BlasLibrary blas = load_blas();
  return blas;
}

}  // namespace hpctrain::models::cuda
