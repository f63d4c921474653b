// Each test pairs a fault with the same code done right. A race shows as a wrong result, and the rest as violations.
#include <cublas_v2.h>

#include <algorithm>
#include <cmath>
#include <thread>

#include "tests/gpusim/checks/kernels.hpp"
#include "tests/gpusim/checks/scenario.hpp"

namespace checks {
namespace {

std::ptrdiff_t count_nans(const std::vector<float>& values) {
  return std::count_if(values.begin(), values.end(), [](float value) { return std::isnan(value); });
}

void pin_on_a_new_thread(bool select_device) {
  ok(cudaSetDevice(2));
  std::thread([&] {
    if (select_device) ok(cudaSetDevice(2));
    make_pinned(64);
  }).join();
}

TEST(Catches, AStrayContext) {
  expect_clean([] { pin_on_a_new_thread(true); });
  expect_violation([] { pin_on_a_new_thread(false); }, "stray context on GPU 0, made by cudaMallocHost.*uses GPU 2");
  expect_violation([] { ok(cudaFree(nullptr)), ok(cudaSetDevice(1)); }, "stray context on GPU 0, made by cudaFree");
}

std::vector<float> read_on_another_stream(bool wait) {
  const DeviceArray<float> array(8);
  const Stream producer = make_stream();
  const Stream consumer = make_stream();
  ok(fill(array.get(), 8, 1, producer.get()));
  if (wait) order(producer, consumer);
  return array.read(consumer.get());
}

TEST(Catches, AMissingEventWait) {
  expect_clean([] { require(read_on_another_stream(true) == std::vector<float>(8, 1)); });
  expect_clean([] { require(count_nans(read_on_another_stream(false)) == 8); });
}

/// Whether an upload lands after the kernel that was launched before it.
bool upload_comes_last(bool wait) {
  const DeviceArray<float> array(1);
  const Stream compute = make_stream();
  const Stream upload = make_stream();
  const float value = 2;
  ok(fill(array.get(), 1, 1, compute.get()));
  if (wait) order(compute, upload);
  ok(cudaMemcpyAsync(array.get(), &value, sizeof value, cudaMemcpyHostToDevice, upload.get()));
  order(upload, compute);
  return array.read(compute.get()).front() == value;
}

TEST(Catches, ACopyThatOvertakesAKernel) {
  const auto always = [](bool wait) {
    for (int round = 0; round < 16; ++round) {
      if (!upload_comes_last(wait)) return false;
    }
    return true;
  };
  expect_clean([&] { require(always(true) && !always(false)); });
  expect_clean([] { simulate("copies=early"), require(!upload_comes_last(false)); });
}

float reuse_pinned_buffer(bool wait) {
  const DeviceArray<float> array(1);
  const Pinned pinned = make_pinned(sizeof(float));
  const Stream stream = make_stream();
  auto* value = static_cast<float*>(pinned.get());
  *value = 1;
  ok(cudaMemcpyAsync(array.get(), value, sizeof(float), cudaMemcpyHostToDevice, stream.get()));
  if (wait) ok(cudaStreamSynchronize(stream.get()));
  *value = 2;
  return array.read(stream.get()).front();
}

TEST(Catches, APinnedBufferReusedTooSoon) {
  expect_clean([] { require(reuse_pinned_buffer(true) == 1 && reuse_pinned_buffer(false) == 2); });
}

TEST(Catches, AHostReadOfDeviceMemory) {
  const auto read_second = [](bool copy) {
    const DeviceArray<float> array(std::vector<float>{1, 2});
    require((copy ? array.read()[1] : array.get()[1]) == 2);
  };
  expect_clean([&] { read_second(true); });
  expect_violation([&] { read_second(false); }, "host access to device memory, at byte 4 of an allocation of 8 bytes");
}

void fill_range(int allocated, int first, int count) {
  const DeviceArray<float> array(allocated);
  ok(fill(array.get() + first, count, 1));
  ok(cudaDeviceSynchronize());
}

TEST(Catches, AKernelOverrun) {
  expect_clean([] { fill_range(64, 0, 64), fill_range(5, 0, 5); });
  expect_violation([] { fill_range(64, 0, 65); }, "overrun: kernel checks::fill_kernel reaches byte 256 .* 256 bytes");
  expect_violation([] { fill_range(5, 0, 6); }, "overrun: kernel checks::fill_kernel reaches byte 20 .* 20 bytes");
  expect_violation([] { fill_range(5, -1, 2); }, "overrun: kernel checks::fill_kernel reaches byte -4 ");
}

TEST(Catches, AMisalignedAccess) {
#ifndef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "only the sanitize preset checks alignment";
#endif
  const auto fill_at = [](int offset) {
    const DeviceArray<char> array(8);
    ok(fill(reinterpret_cast<float*>(array.get() + offset), 1, 1));
    ok(cudaDeviceSynchronize());
  };
  expect_clean([&] { fill_at(4); });
  expect_status([&] { fill_at(2); }, 1, "kernels.cu.*misaligned address");
}

TEST(Catches, AKernelGivenHostMemory) {
  expect_clean([] { ok(fill(static_cast<float*>(make_pinned(4).get()), 1, 1)); });
  expect_violation([] { ok(fill(std::vector<float>(1).data(), 1, 1)); }, "neither device nor pinned");
}

std::ptrdiff_t nans_after_broadcast(int writer, bool barrier, int blocks) {
  const DeviceArray<float> out(64 * blocks);
  ok(broadcast(writer, barrier, blocks, out.get()));
  return count_nans(out.read());
}

TEST(Catches, AMissingBarrier) {
  expect_clean([] { require(nans_after_broadcast(0, true, 2) == 0 && nans_after_broadcast(63, true, 2) == 0); });
  // Either thread order alone hides one of these. The default alternates between launches, and between blocks.
  expect_clean([] { require(nans_after_broadcast(0, false, 1) + nans_after_broadcast(0, false, 1) == 63); });
  expect_clean([] { require(nans_after_broadcast(0, false, 2) == 63); });
  expect_clean([] { require(nans_after_broadcast(63, false, 2) == 63); });
  expect_clean([] { simulate("threads=forward"), require(nans_after_broadcast(63, false, 2) == 126); });
  expect_clean([] { simulate("threads=reverse"), require(nans_after_broadcast(0, false, 2) == 126); });
}

TEST(Catches, AShuffleThatSomeLanesSkip) {
  const auto shuffle = [](unsigned mask) {
    const DeviceArray<int> out(16);
    ok(shuffle_in_half_a_warp(mask, out.get()));
    require(out.read() == std::vector(16, 1));
  };
  expect_clean([&] { shuffle(0xFFFF); });
  expect_violation([&] { shuffle(~0U); }, "a shuffle waits for lanes that never reach it.*half_warp_kernel");
}

/// The square of a 1 by 1 matrix, or of what starts there if `depth` is larger.
float square(float value, cublasComputeType_t compute, int depth = 1, bool in_place = false) {
  const auto blas = hpctrain::Handle<cublasHandle_t, cublasDestroy>::make([](auto* made) { ok(cublasCreate(made)); });
  const DeviceArray<float> a(std::vector{value}), c(1);
  const float one = 1, zero = 0;
  ok(cublasGemmEx(blas.get(), CUBLAS_OP_N, CUBLAS_OP_T, 1, 1, depth, &one, a.get(), CUDA_R_32F, 1, a.get(), CUDA_R_32F,
                  1, &zero, in_place ? a.get() : c.get(), CUDA_R_32F, 1, compute, CUBLAS_GEMM_DEFAULT));
  return c.read().front();
}

TEST(Catches, MisusesOfALibrary) {
  expect_clean([] { require(square(4097, CUBLAS_COMPUTE_32F) == 4097.0F * 4097.0F); });
  expect_clean([] { require(square(4097, CUBLAS_COMPUTE_32F_FAST_TF32) == 4096.0F * 4096.0F); });
  expect_violation([] { square(1, CUBLAS_COMPUTE_32F, 2); }, "overrun: cublasGemmEx .A.");
  expect_violation([] { square(1, CUBLAS_COMPUTE_32F, 1, true); }, "overlapping memory for C and A");
}

}  // namespace
}  // namespace checks
