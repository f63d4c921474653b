#include <cudnn_graph.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "tests/gpusim/checks/support.hpp"

namespace checks {
namespace {

using Sizes = std::vector<int64_t>;

class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type)
      : handle_(Handle::make([&](cudnnBackendDescriptor_t* made) { ok(cudnnBackendCreateDescriptor(type, made)); })) {}

  cudnnBackendDescriptor_t get() const { return handle_.get(); }
  cudnnStatus_t finalize() const { return cudnnBackendFinalize(get()); }

  template <typename T>
  void set(int name, cudnnBackendAttributeType_t type, const std::vector<T>& values) const {
    ok(cudnnBackendSetAttribute(get(), cudnnBackendAttributeName_t(name), type, values.size(), values.data()));
  }
  void set(int name, const Sizes& values) const { set(name, CUDNN_TYPE_INT64, values); }
  void link(int name, const Descriptor& other) const {
    set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::vector{other.get()});
  }

 private:
  using Handle = hpctrain::Handle<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor>;
  Handle handle_;
};

struct Shape {
  Sizes x, w, stride, dilation, before, after;

  Sizes y() const {
    Sizes sizes{x[0], w[0]};
    for (std::size_t i = 0; i < stride.size(); ++i) {
      sizes.push_back((x[i + 2] + before[i] + after[i] - dilation[i] * (w[i + 2] - 1) - 1) / stride[i] + 1);
    }
    return sizes;
  }
};

int64_t product(const Sizes& sizes, int skipped = 0) {
  return std::accumulate(sizes.begin() + skipped, sizes.end(), int64_t{1}, std::multiplies());
}

Descriptor channels_last_tensor(const Sizes& sizes, int64_t uid, bool bf16) {
  Sizes strides{product(sizes, 1), 1};
  for (std::size_t i = 2; i < sizes.size(); ++i) strides.push_back(sizes[1] * product(sizes, i + 1));
  Descriptor tensor(CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  tensor.set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
             std::vector{bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT});
  tensor.set(CUDNN_ATTR_TENSOR_DIMENSIONS, sizes);
  tensor.set(CUDNN_ATTR_TENSOR_STRIDES, strides);
  tensor.set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {uid});
  tensor.set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16});
  ok(tensor.finalize());
  return tensor;
}

Descriptor convolution_settings(const Shape& shape) {
  Descriptor settings(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  settings.set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, std::vector{CUDNN_DATA_FLOAT});
  settings.set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, std::vector{CUDNN_CROSS_CORRELATION});
  settings.set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {std::ssize(shape.stride)});
  settings.set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, shape.stride);
  settings.set(CUDNN_ATTR_CONVOLUTION_DILATIONS, shape.dilation);
  settings.set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, shape.before);
  settings.set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, shape.after);
  ok(settings.finalize());
  return settings;
}

/// The tensors are always in the order x, w, y, which are also their UIDs.
struct Pass {
  cudnnBackendDescriptorType_t type;
  int result;
  int alpha, beta, settings;
  std::array<int, 3> tensors;
};

#define GPUSIM_ATTR(name) CUDNN_ATTR_OPERATION_CONVOLUTION_##name
constexpr Pass passes[] = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, 2, GPUSIM_ATTR(FORWARD_ALPHA), GPUSIM_ATTR(FORWARD_BETA),
     GPUSIM_ATTR(FORWARD_CONV_DESC),
     std::array<int, 3>{GPUSIM_ATTR(FORWARD_X), GPUSIM_ATTR(FORWARD_W), GPUSIM_ATTR(FORWARD_Y)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, 0, GPUSIM_ATTR(BWD_DATA_ALPHA),
     GPUSIM_ATTR(BWD_DATA_BETA), GPUSIM_ATTR(BWD_DATA_CONV_DESC),
     std::array<int, 3>{GPUSIM_ATTR(BWD_DATA_DX), GPUSIM_ATTR(BWD_DATA_W), GPUSIM_ATTR(BWD_DATA_DY)}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, 1, GPUSIM_ATTR(BWD_FILTER_ALPHA),
     GPUSIM_ATTR(BWD_FILTER_BETA), GPUSIM_ATTR(BWD_FILTER_CONV_DESC),
     std::array<int, 3>{GPUSIM_ATTR(BWD_FILTER_X), GPUSIM_ATTR(BWD_FILTER_DW), GPUSIM_ATTR(BWD_FILTER_DY)}},
};

constexpr float test_alpha = 2;
constexpr float test_beta = -1;
using Values = std::array<std::vector<float>, 3>;

/// The input position under a tap, or -1 in the padding.
int64_t input_position(const Shape& s, const Sizes& y, int64_t out, int64_t tap) {
  int64_t position = 0;
  for (std::size_t i = 0; i < s.stride.size(); ++i) {
    const int64_t at = out / product(y, i + 3) % y[i + 2] * s.stride[i] - s.before[i] +
                       tap / product(s.w, i + 3) % s.w[i + 2] * s.dilation[i];
    if (at < 0 || at >= s.x[i + 2]) return -1;
    position = position * s.x[i + 2] + at;
  }
  return position;
}

/// Every term of a convolution joins one element of each tensor. The result gets the product of the other two.
std::vector<float> expected_result(const Shape& s, const Values& values, int result) {
  auto sums = values[result];
  for (float& sum : sums) sum *= test_beta;
  const Sizes y = s.y();
  const int64_t outs = product(y, 2), taps = product(s.w, 2), ins = product(s.x, 2);
  const int64_t filters_in_group = s.w[0] * s.w[1] / s.x[1];
  for (int64_t pair = 0; pair < outs * taps; ++pair) {
    const int64_t out = pair / taps, tap = pair % taps, in = input_position(s, y, out, tap);
    for (int64_t i = 0; in >= 0 && i < s.x[0] * s.w[0] * s.w[1]; ++i) {
      const int64_t c = i % s.w[1], k = i / s.w[1] % s.w[0], n = i / s.w[1] / s.w[0];
      const int64_t at[] = {(n * ins + in) * s.x[1] + k / filters_in_group * s.w[1] + c, (k * taps + tap) * s.w[1] + c,
                            (n * outs + out) * y[1] + k};
      const int a = (result + 1) % 3, b = (result + 2) % 3;
      sums[at[result]] += test_alpha * values[a][at[a]] * values[b][at[b]];
    }
  }
  return sums;
}

class Convolutions : public testing::Test {
 protected:
  using Handle = hpctrain::Handle<cudnnHandle_t, cudnnDestroy>;

  cudnnStatus_t describe(const Shape& shape, const Sizes& y, const Pass& pass, bool bf16) {
    parts.clear();
    for (const Sizes& sizes : {shape.x, shape.w, y}) parts.push_back(channels_last_tensor(sizes, parts.size(), bf16));
    parts.push_back(convolution_settings(shape));
    const Descriptor& operation = parts.emplace_back(pass.type);
    for (int i = 0; i < 3; ++i) operation.link(pass.tensors[i], parts[i]);
    operation.link(pass.settings, parts[3]);
    operation.set(pass.alpha, CUDNN_TYPE_FLOAT, std::vector{test_alpha});
    operation.set(pass.beta, CUDNN_TYPE_FLOAT, std::vector{test_beta});
    if (const cudnnStatus_t status = operation.finalize()) return status;
    graph = Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
    graph.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation);
    graph.set(Attribute::graph_handle, CUDNN_TYPE_HANDLE, std::vector{handle.get()});
    return graph.finalize();
  }

  Descriptor first_plan() {
    for (const auto mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
      const Descriptor heuristic(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      heuristic.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph);
      heuristic.set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, std::vector{mode});
      ok(heuristic.finalize());
      const std::size_t first = parts.size();
      std::array<cudnnBackendDescriptor_t, 16> results{};
      for (auto& result : results) result = parts.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
      int64_t count = 0;
      ok(cudnnBackendGetAttribute(heuristic.get(), CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                                  results.size(), &count, results.data()));
      for (int64_t i = 0; i < std::min(count, std::ssize(results)); ++i) {
        Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        plan.set(Attribute::plan_handle, CUDNN_TYPE_HANDLE, std::vector{handle.get()});
        plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, parts[first + i]);
        if (plan.finalize() == CUDNN_STATUS_SUCCESS) return plan;
      }
    }
    throw std::runtime_error("no engine");
  }

  std::vector<float> execute(const Descriptor& plan, const Values& values, int result, bool bf16) {
    int64_t bytes = 0;
    ok(cudnnBackendGetAttribute(plan.get(), CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, nullptr,
                                &bytes));
    const DeviceArray<char> workspace(bytes);
    const Numbers tensors[] = {{values[0], bf16}, {values[1], bf16}, {values[2], bf16}};
    const Descriptor pack(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {2, 0, 1});
    pack.set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
             std::vector{tensors[2].get(), tensors[0].get(), tensors[1].get()});
    pack.set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, std::vector{workspace.get()});
    ok(pack.finalize());
    ok(cudnnBackendExecute(handle.get(), plan.get(), pack.get()));
    return tensors[result].read();
  }

  void check(const Shape& shape) {
    const Values values{small_integers(product(shape.x), 1), small_integers(product(shape.w), 2),
                        small_integers(product(shape.y()), 3)};
    for (const Pass& pass : passes) {
      const auto expected = expected_result(shape, values, pass.result);
      for (const bool bf16 : {false, true}) {
        ok(describe(shape, shape.y(), pass, bf16));
        const auto got = execute(first_plan(), values, pass.result, bf16);
        // The tolerance allows one rounding to bf16, and engines that transform their inputs. A wrong term is off by 2.
        const auto near = [&](float a, float b) { return std::abs(a - b) <= 0.05 + (bf16 ? std::abs(b) / 128 : 0); };
        EXPECT_TRUE(std::ranges::equal(got, expected, near)) << "tensor " << pass.result << ", bf16 " << bf16;
      }
    }
  }

  /// cuDNN 9.19 marks these two as deprecated, but older versions need them.
  struct Attribute {
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
    static constexpr int graph_handle = CUDNN_ATTR_OPERATIONGRAPH_HANDLE;
    static constexpr int plan_handle = CUDNN_ATTR_EXECUTION_PLAN_HANDLE;
#pragma GCC diagnostic pop
  };

  Handle handle = Handle::make([](cudnnHandle_t* made) { ok(cudnnCreate(made)); });
  std::vector<Descriptor> parts;
  Descriptor graph{CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR};
};

TEST_F(Convolutions, OneDimension) { check({{2, 3, 17}, {5, 3, 4}, {2}, {1}, {1}, {1}}); }
TEST_F(Convolutions, ManyPositions) { check({{2, 32, 12, 11}, {20, 32, 3, 3}, {1, 1}, {1, 1}, {1, 1}, {1, 1}}); }
TEST_F(Convolutions, GroupsAndDilation) { check({{3, 8, 9, 7}, {12, 4, 3, 2}, {1, 1}, {2, 3}, {2, 0}, {2, 0}}); }
TEST_F(Convolutions, Depthwise) { check({{2, 8, 9, 7}, {8, 1, 3, 3}, {2, 1}, {1, 1}, {1, 1}, {1, 1}}); }
TEST_F(Convolutions, AsymmetricPadding) { check({{2, 8, 6, 8}, {8, 8, 2, 4}, {1, 2}, {1, 1}, {0, 1}, {1, 2}}); }
TEST_F(Convolutions, ThreeDimensions) {
  check({{2, 4, 5, 6, 7}, {8, 4, 2, 3, 1}, {1, 2, 3}, {1, 1, 1}, {0, 1, 0}, {0, 1, 0}});
}

TEST_F(Convolutions, AWrongOutputSizeIsRefused) {
  const Shape shape{{2, 8, 6, 6}, {8, 8, 3, 3}, {1, 1}, {1, 1}, {0, 0}, {0, 0}};
  EXPECT_EQ(describe(shape, {2, 8, 4, 4}, passes[0], false), CUDNN_STATUS_SUCCESS);
  EXPECT_NE(describe(shape, {2, 8, 4, 5}, passes[0], false), CUDNN_STATUS_SUCCESS);
}

}  // namespace
}  // namespace checks
