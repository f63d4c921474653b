// Documented behaviour only: all of gpu_conformance must pass on one real GPU too.
#include <cublas_v2.h>
#include <gtest/gtest.h>

#include <numeric>
#include <thread>

#include "tests/gpusim/checks/kernels.hpp"
#include "tests/gpusim/checks/support.hpp"

namespace checks {
namespace {

TEST(Devices, AnOrdinalPastTheCountIsRefusedAndSetsTheLastErrorOnce) {
  int count = 0;
  ok(cudaGetDeviceCount(&count));
  EXPECT_EQ(cudaSetDevice(count), cudaErrorInvalidDevice);
  std::thread([] { EXPECT_EQ(cudaPeekAtLastError(), cudaSuccess); }).join();
  EXPECT_EQ(cudaGetLastError(), cudaErrorInvalidDevice);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
  EXPECT_STREQ(cudaGetErrorString(cudaErrorInvalidDevice), "invalid device ordinal");
}

TEST(Memory, IsAlignedCountedAndFinite) {
  size_t before = 0;
  size_t after = 0;
  size_t total = 0;
  ok(cudaMemGetInfo(&before, &total));
  const DeviceArray<char> array((64 << 20) + 3);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(array.get()) % 256, 0U);
  ok(cudaMemGetInfo(&after, &total));
  EXPECT_GE(before - after, 64U << 20);
  void* pointer = nullptr;
  EXPECT_EQ(cudaMalloc(&pointer, total + 1), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaGetLastError(), cudaErrorMemoryAllocation);
}

TEST(Memory, APageableSourceIsFreeOnceTheCopyReturns) {
  const DeviceArray<int> array(3);
  const Stream stream = make_stream();
  std::vector values{1, 2, 3};
  ok(cudaMemcpyAsync(array.get(), values.data(), 3 * sizeof(int), cudaMemcpyHostToDevice, stream.get()));
  values[0] = 9;
  EXPECT_EQ(array.read(stream.get()), (std::vector{1, 2, 3}));
}

TEST(Streams, AWaitIsForTheRecordAtTheTimeOfTheCall) {
  const DeviceArray<float> array(2);
  const Stream first = make_stream();
  const Stream second = make_stream();
  ok(fill(array.get(), 2, 1, first.get()));
  const Event event = record_event(first);
  ok(cudaStreamWaitEvent(second.get(), event.get(), 0));
  ok(fill(array.get(), 1, 2, second.get()));
  ok(cudaEventRecord(event.get(), second.get()));
  while (cudaEventQuery(event.get()) == cudaErrorNotReady) {
  }
  EXPECT_EQ(cudaStreamQuery(first.get()), cudaSuccess);
  EXPECT_EQ(array.read(), (std::vector<float>{2, 1}));
}

TEST(Streams, TheLegacyStreamWaitsForBlockingStreams) {
  const DeviceArray<float> array(2);
  const Stream blocking = make_stream(cudaStreamDefault);
  ok(fill(array.get(), 2, 1, blocking.get()));
  ok(fill(array.get(), 1, 2));
  EXPECT_EQ(array.read(blocking.get()), (std::vector<float>{2, 1}));
}

TEST(Kernels, EveryThreadOfAGridRunsOnce) {
  std::vector<int> expected(2 * 3 * 2 * 5 * 3 * 7);
  std::iota(expected.begin(), expected.end(), 0);
  for (int launch = 0; launch < 2; ++launch) {
    const DeviceArray<int> out(expected.size());
    ok(number_threads({2, 3, 2}, {5, 3, 7}, out.get()));
    EXPECT_EQ(out.read(), expected);
  }
}

TEST(Kernels, ArgumentsAreCopiedAtTheLaunch) {
  const DeviceArray<double> out(900);
  Table table{};
  table.values[899] = 3;
  ok(scale_table(table, 0.5, out.get()));
  table.values[899] = 0;
  EXPECT_EQ(out.read().back(), 1.5);
}

TEST(Kernels, ChevronsLaunch) {
  const DeviceArray<float> out(100);
  fill_with_chevrons(out.get(), 100, 4);
  ok(cudaGetLastError());
  EXPECT_EQ(out.read(), std::vector<float>(100, 4));
}

TEST(Kernels, EmptyGridsAndHugeBlocksAreRefused) {
  const DeviceArray<float> out(1);
  EXPECT_NE(fill(out.get(), 0, 1), cudaSuccess);
  EXPECT_NE(fill(out.get(), 1, 1, nullptr, 1025), cudaSuccess);
  EXPECT_NE(cudaGetLastError(), cudaSuccess);
}

TEST(Kernels, ShufflesStayInTheirSegment) {
  const DeviceArray<int> out(64);
  ok(shuffle_lanes(out.get()));
  const auto got = out.read();
  for (int lane = 0; lane < 32; ++lane) {
    EXPECT_EQ(got[lane], lane % 8 < 5 ? lane + 3 : lane);
    EXPECT_EQ(got[32 + lane], lane ^ 5);
  }
}

TEST(Kernels, BlocksReduceThroughSharedMemory) {
  const auto values = small_integers(5 * 256, 1);
  const DeviceArray<float> in(values);
  const DeviceArray<float> sums(5);
  ok(sum_blocks(in.get(), 5, sums.get()));
  std::vector<float> expected(5);
  for (std::size_t i = 0; i < values.size(); ++i) expected[i / 256] += values[i];
  EXPECT_EQ(sums.read(), expected);
}

class Blas : public testing::Test {
 protected:
  using Handle = hpctrain::Handle<cublasHandle_t, cublasDestroy>;

  cublasStatus_t gemm(bool ta, bool tb, int m, int n, int k, const Numbers& a, int lda, const Numbers& b, int ldb,
                      const Numbers& c, int ldc, cudaDataType in, cudaDataType out, float beta = 0) {
    const float alpha = 2;
    return cublasGemmEx(handle.get(), ta ? CUBLAS_OP_T : CUBLAS_OP_N, tb ? CUBLAS_OP_T : CUBLAS_OP_N, m, n, k, &alpha,
                        a.get(), in, lda, b.get(), in, ldb, &beta, c.get(), out, ldc, CUBLAS_COMPUTE_32F,
                        CUBLAS_GEMM_DEFAULT);
  }

  Handle handle = Handle::make([](cublasHandle_t* made) { ok(cublasCreate(made)); });
};

TEST_F(Blas, MultipliesColumnMajorMatrices) {
  constexpr int m = 19, n = 8, k = 270, ld = 272;
  const auto a = small_integers(ld * ld, 1), b = small_integers(ld * ld, 2), c = small_integers(ld * n, 3);
  for (int variant = 0; variant < 8; ++variant) {
    const bool ta = (variant & 1) != 0, tb = (variant & 2) != 0, bf16 = (variant & 4) != 0;
    auto expected = c;
    for (int i = 0; i < m; ++i) {
      for (int j = 0; j < n; ++j) {
        float sum = 0;
        for (int l = 0; l < k; ++l) sum += a[ta ? i * ld + l : l * ld + i] * b[tb ? l * ld + j : j * ld + l];
        expected[j * ld + i] = 2 * sum - c[j * ld + i];
      }
    }
    const Numbers result(c, false);
    ok(gemm(ta, tb, m, n, k, {a, bf16}, ld, {b, bf16}, ld, result, ld, bf16 ? CUDA_R_16BF : CUDA_R_32F, CUDA_R_32F,
            -1));
    EXPECT_EQ(result.read(), expected) << variant;
  }
}

TEST_F(Blas, ABetaOfZeroIgnoresTheOldResult) {
  const Numbers c({std::numeric_limits<float>::quiet_NaN()}, true);
  ok(gemm(false, false, 1, 1, 1, {{3}, true}, 1, {{5}, true}, 1, c, 1, CUDA_R_16BF, CUDA_R_16BF));
  EXPECT_EQ(c.read().front(), 30);
}

TEST_F(Blas, RefusesWhatTheManualForbids) {
  const Numbers a(small_integers(64, 1), false), c(small_integers(64, 2), false);
  EXPECT_EQ(gemm(false, false, 4, 2, 2, a, 3, a, 2, c, 4, CUDA_R_32F, CUDA_R_32F), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(gemm(true, false, 2, 2, 4, a, 2, a, 4, c, 2, CUDA_R_32F, CUDA_R_32F), CUBLAS_STATUS_INVALID_VALUE);
  EXPECT_EQ(gemm(false, false, 2, 2, 2, a, 2, a, 2, c, 2, CUDA_R_32F, CUDA_R_16BF), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(cublasSetWorkspace(handle.get(), static_cast<char*>(c.get()) + 16, 64), CUBLAS_STATUS_INVALID_VALUE);
}

TEST(Nccl, OneRankAllReducesAGroupAndFinalizes) {
  const Communicator comm(make_nccl_id(), 0, 1);
  ok(comm.settle());
  const Stream stream = make_stream();
  const DeviceArray<double> in(std::vector{1.5, 2.5}), out(2);
  const DeviceArray<float> in_place(std::vector{3.0F});
  ok(ncclGroupStart());
  ok(ncclAllReduce(in.get(), out.get(), 2, ncclFloat64, ncclSum, comm.get(), stream.get()));
  ok(ncclAllReduce(in_place.get(), in_place.get(), 1, ncclFloat32, ncclSum, comm.get(), stream.get()));
  ok(comm.settle(ncclGroupEnd()));
  EXPECT_EQ(out.read(stream.get()), (std::vector{1.5, 2.5}));
  EXPECT_EQ(in_place.read(stream.get()), std::vector{3.0F});
  EXPECT_EQ(comm.settle(ncclCommFinalize(comm.get())), ncclSuccess);
  EXPECT_EQ(ncclGroupEnd(), ncclInvalidUsage);
}

}  // namespace
}  // namespace checks
