// The simulator rounds as the CPU back end does. Here the other device is one that tips ReLUs the other way.
#include "runtime/check/reference_step.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <map>
#include <random>

#include "models/backends/cpu/device/cpu_device.hpp"
#include "models/ops/registry.hpp"

namespace hpctrain::check {
namespace {

/// The backward step of relu(x + bias), where one input in a thousand is one unit in the last place above the kink.
class TippedRelu : public testing::Test {
 protected:
  static constexpr int64_t channels = 4;
  static constexpr int64_t count = channels * 5000;
  static constexpr models::Buffer x{0}, bias{1}, dy{2}, dx{3}, dbias{4};

  TippedRelu() {
    std::mt19937 random(1);
    std::normal_distribution<float> normal;
    values(bias) = {0.3F, -0.7F, 1.1F, 0.2F};
    for (int64_t i = 0; i < count; ++i) {
      values(x).push_back(is_tie(i) ? std::nextafter(-values(bias)[i % channels], 9.0F) : normal(random));
      values(dy).push_back(normal(random));
    }
  }

  static bool is_tie(int64_t index) { return index % 1001 == 0; }
  std::vector<float>& values(models::Buffer buffer) { return memory_[buffer.id]; }

  /// The other device passes no gradient where `also_cut` holds, and multiplies the bias's by `factor`.
  std::optional<Mismatch> compare(const std::function<bool(int64_t)>& also_cut, float factor = 1) {
    const models::PointwiseBackward step{.formula = {.shape = {channels, {1, 1, count / channels}, 1},
                                                     .affine = models::Affine::bias,
                                                     .activation = models::Activation::relu,
                                                     .x = x,
                                                     .bias = bias},
                                         .dy = dy,
                                         .dx = dx,
                                         .dbias = dbias};
    const auto fetch = [this](const Operand& operand, std::byte* to) {
      std::memcpy(to, values(operand.buffer).data(), operand.bytes());
    };
    values(dbias).assign(channels, 0);
    values(dx).assign(count, 0);
    const auto cpu = models::cpu::make_device(1, 1);
    ReferenceStep reference(step, {.pass_sizes = {1}}, *cpu, fetch);
    EXPECT_TRUE(reference.run({.samples = 1}));
    for (int64_t i = 0; i < count; ++i) {
      if (values(x)[i] + values(bias)[i % channels] > 0 && !also_cut(i)) values(dx)[i] = values(dy)[i];
      values(dbias)[i % channels] += factor * values(dx)[i];
    }
    return reference.compare({.samples = 1}, fetch, [] {});
  }

 private:
  std::map<int, std::vector<float>> memory_;
};

TEST_F(TippedRelu, IsExcusedOnATie) { EXPECT_FALSE(compare(is_tie)); }

TEST_F(TippedRelu, IsAFaultAnywhereElse) {
  values(x)[6] = 0.001F - values(bias)[2];
  const Mismatch mismatch = compare([](int64_t i) { return is_tie(i) || i == 6; }).value_or(Mismatch{});
  EXPECT_EQ(mismatch.operand.buffer, dx);
  EXPECT_EQ(mismatch.count, 1);
  EXPECT_EQ(mismatch.expected, values(dy)[6]);
}

TEST_F(TippedRelu, LeavesNoExcuseForANan) {
  EXPECT_EQ(compare(is_tie, NAN).value_or(Mismatch{}).operand.buffer, dbias);
}

}  // namespace
}  // namespace hpctrain::check
