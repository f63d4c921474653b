#include "models/weights/tensors.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "models/weights/tensor_order.hpp"
#include "tests/models/graph_of.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::models::test {
namespace {

TEST(Tensors, StartAsPyTorchsDoAndDependOnlyOnSeedAndName) {
  const auto specs = graph_of("a: conv 60 kernel=5; b: batchnorm").tensors;
  const auto tensors = initial_tensors(specs, 7);
  ASSERT_EQ(tensors.size(), 6);
  EXPECT_THAT(tensors[0].shape, testing::ElementsAre(60, 3, 5, 5));
  const auto [least, most] = std::ranges::minmax(tensors[0].values);
  EXPECT_NEAR(most, 1 / std::sqrt(75.0), 1e-3);
  EXPECT_NEAR(least, -1 / std::sqrt(75.0), 1e-3);
  EXPECT_EQ(tensors[5].name, "b.running_var");
  EXPECT_THAT(tensors[5].values, testing::Each(1));
  EXPECT_THAT(tensors[3].values, testing::Each(0));

  EXPECT_NE(initial_tensors(specs, 8)[0].values, tensors[0].values);
  EXPECT_NE(tensors[0].values[0], tensors[1].values[0]);
  EXPECT_EQ(initial_tensors(graph_of("z: batchnorm; a: conv 60 kernel=5").tensors, 7)[4].values, tensors[0].values);
}

TEST(Tensors, ADeconvsWeightStartsWithItsInputChannels) {
  const auto specs = graph_of("a: deconv 12 kernel=2 groups=3").tensors;
  EXPECT_THAT(specs.at(0).shape, testing::ElementsAre(3, 4, 2, 2));
  EXPECT_THAT(specs.at(1).shape, testing::ElementsAre(12));
  EXPECT_EQ(specs.at(1).spread, 0.25F);
}

TEST(Tensors, GoChannelsLastAndComeBack) {
  const auto specs = graph_of("a: conv 2 kernel=1x2; b: batchnorm; c: linear 3").tensors;
  const auto tensors = initial_tensors(specs, 0);
  for (size_t index = 0; index < tensors.size(); ++index) {
    const std::vector<float>& values = tensors[index].values;
    std::vector<float> moved(values.size()), back(values.size());
    to_channels_last(specs[index], values.data(), moved.data());
    to_pytorch_order(specs[index], moved.data(), back.data());
    EXPECT_EQ(back, values);
    if (index > 0) continue;
    EXPECT_EQ(moved[1], values[2]);
    EXPECT_EQ(moved[3], values[1]);
  }
}

TEST(Tensors, EveryMismatchIsListed) {
  const auto specs = graph_of("fc: linear 2").tensors;
  const auto mismatch = [&] {
    match_tensors(specs, {{"fc.weight", {3, 240}, {}}, {"head.bias", {2}, {}}}, "w.safetensors");
  };
  support::expect_fault(support::fault_of(mismatch), ExitCode::bad_data,
                        {"w.safetensors", "3x240", "2x240", "fc.bias is missing", "head.bias"});
}

}  // namespace
}  // namespace hpctrain::models::test
