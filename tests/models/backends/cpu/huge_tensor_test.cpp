// These tensors have more than 2^31 elements. They are zero but for their ends, so a small problem gives the expected
// values, and only results take memory.
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>

#include "core/small_floats.hpp"
#include "tests/models/operators/bench.hpp"
#include "tests/models/operators/geometries.hpp"
#include "tests/models/operators/reference.hpp"

namespace hpctrain::models::test {
namespace {

/// Zeros that take memory only once they are written.
template <typename T>
class LazyTensor {
 public:
  explicit LazyTensor(int64_t count, const Values& end = {})
      : count_(count),
        values_(static_cast<T*>(mmap(nullptr, count * sizeof(T), PROT_READ | PROT_WRITE,
                                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    if (values_ == MAP_FAILED) throw std::bad_alloc();
    madvise(values_, count * sizeof(T), MADV_HUGEPAGE);
    std::ranges::transform(end, values_ + count - end.size(),
                           [](double value) { return T(static_cast<float>(value)); });
  }
  LazyTensor(const LazyTensor&) = delete;
  LazyTensor& operator=(const LazyTensor&) = delete;
  ~LazyTensor() { munmap(values_, count_ * sizeof(T)); }

  T* data() const { return values_; }

  /// `expected` is rounded to T first.
  testing::AssertionResult ends_with(const Values& expected) const {
    Values end;
    for (const T& value : std::span(values_, count_).last(expected.size())) end.push_back(static_cast<float>(value));
    return is_exactly(end, std::is_same_v<T, float> ? expected : rounded(expected, Precision::bf16));
  }

 private:
  int64_t count_;
  T* values_;
};

class HugeTensors : public testing::Test {
 protected:
  using Tensor = LazyTensor<BFloat16>;
  static constexpr Buffer first{0}, second{1}, third{2};

  void SetUp() override {
    if (std::getenv("HPCTRAIN_HUGE_TESTS") == nullptr)
      GTEST_SKIP() << "set HPCTRAIN_HUGE_TESTS=1; they need 7 GiB and a few minutes";
  }

  static void run(const Step& step, int64_t samples, std::initializer_list<void*> buffers,
                  Precision precision = Precision::bf16) {
    const auto op = device().make_operator(step, {precision, true, samples, {samples}});
    Addresses addresses;
    for (void* buffer : buffers) addresses.add(buffer);
    op->run({samples}, addresses, device().allocate(op->workspace_bytes()).get());
  }

  /// `end` is what `huge` does to the end of a pass.
  template <typename Geometry>
  void check_convolutions(const Geometry& huge, int64_t samples, const ConvGeometry& end) {
    const ConvGeometry conv = reference::as_conv(huge);
    const int64_t inputs = samples * conv.input.elements();
    const int64_t outputs = samples * conv.output.elements();
    ASSERT_GT(std::max(inputs, outputs), int64_t{1} << 31);
    const Values x = draw_.integers(end.input.elements(), -1, 1);
    const Values dy = draw_.integers(end.output.elements(), -1, 1);
    const Values weights = draw_.integers(end.weight_count(), -1, 1);
    const Tensor huge_x(inputs, x), huge_dy(outputs, dy), huge_weights(end.weight_count(), weights);
    const auto check = [&](const Step& step, const Tensor& a, const Tensor& b, const auto& result,
                           const Values& expected) {
      run(step, samples, {a.data(), b.data(), result.data()});
      EXPECT_TRUE(result.ends_with(expected)) << "step " << step.index();
    };
    check(Forward<Geometry>{huge, first, second, third}, huge_x, huge_weights, Tensor(outputs),
          reference::conv(end, x, weights));
    check(BackwardData<Geometry>{huge, first, second, third}, huge_dy, huge_weights, Tensor(inputs),
          reference::conv_dx(end, dy, weights));
    check(BackwardWeights<Geometry>{huge, first, second, third}, huge_x, huge_dy, LazyTensor<float>(end.weight_count()),
          reference::conv_dweights(end, x, dy));
  }

  void check_one_sample(Shape input, int64_t channels, const SlidingWindow& window) {
    const ConvGeometry huge = make_conv(input, channels, window);
    input.extent[3 - input.rank] = 4;
    check_convolutions(huge, 1, make_conv(input, channels, window));
  }

  Draw draw_{3};
};

TEST_F(HugeTensors, ConvolutionOfManySamples) {
  const ConvGeometry conv = make_conv({32, {1, 32, 32}, 2}, 32, cubic_window(2, 3, 1, 1));
  check_convolutions(conv, 65600, conv);
}

TEST_F(HugeTensors, ConvolutionOfOneSample) {
  check_one_sample({16, {33000, 64, 64}, 3}, 16, cubic_window(3, 3, 1, 1));
  check_one_sample({1, {1, 1, 70000000}, 1}, 32, cubic_window(1, 3, 1, 1));
}

TEST_F(HugeTensors, LinearLayer) {
  const LinearGeometry linear{4096, 16};
  check_convolutions(linear, 524300, reference::as_conv(linear));
}

TEST_F(HugeTensors, WeightsOfALinearLayer) {
  const LinearGeometry huge{1 << 20, 2050};
  const Values last_row = draw_.integers(64, 1, 9);
  const LazyTensor<float> weights(huge.inputs * huge.outputs, last_row);
  const LazyTensor<float> x(2 * huge.inputs, {3}), y(2 * huge.outputs);
  run(Forward<LinearGeometry>{huge, first, second, third}, 2, {x.data(), weights.data(), y.data()}, Precision::fp32);
  EXPECT_TRUE(y.ends_with({0, 3 * last_row.back()}));
  const LazyTensor<float> dy(2 * huge.outputs, {1}), dx(2 * huge.inputs);
  run(BackwardData<LinearGeometry>{huge, first, second, third}, 2, {dy.data(), weights.data(), dx.data()},
      Precision::fp32);
  EXPECT_TRUE(dx.ends_with(last_row));
}

TEST_F(HugeTensors, MaxPool) {
  const SlidingWindow window = cubic_window(1, 4, 4, 0);
  const PoolGeometry huge = make_pool({16, {1, 1, 135000000}, 1}, window);
  const PoolGeometry end = make_pool({16, {1, 1, 16}, 1}, window);
  const Values x = draw_.integers(end.input.elements(), -9, 9);
  const auto [y, choices] = reference::max_pool(end, x);
  const Tensor huge_x(huge.input.elements(), x), huge_y(huge.output.elements());
  const LazyTensor<PoolChoice> huge_choices(huge.output.elements());
  run(MaxPoolForward{huge, first, second, third}, 1, {huge_x.data(), huge_y.data(), huge_choices.data()});
  EXPECT_TRUE(huge_y.ends_with(y));
  const Tensor huge_dx(huge.input.elements());
  run(MaxPoolBackward{huge, first, second, third}, 1, {huge_y.data(), huge_choices.data(), huge_dx.data()});
  EXPECT_TRUE(huge_dx.ends_with(reference::max_pool_dx(end, y, choices)));
}

}  // namespace
}  // namespace hpctrain::models::test
