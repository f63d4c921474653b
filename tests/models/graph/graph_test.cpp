#include <gmock/gmock.h>

#include <algorithm>

#include "models/weights/tensor_order.hpp"
#include "models/weights/tensors.hpp"
#include "tests/models/graph/layers.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::models::test {
namespace {

std::string output_of(const std::string& text, const Shape& input = image) {
  return to_string(graph_of(text, input).output_shape());
}

void expect_refused(const std::string& text, std::initializer_list<std::string> words) {
  support::expect_fault(support::fault_of([&] { graph_of(text); }), ExitCode::bad_config, words);
}

TEST(Graph, ShapesFollowPyTorch) {
  EXPECT_EQ(output_of("a: conv 4"), "4x6x8");
  EXPECT_EQ(output_of("a: conv 4 kernel=3x1 stride=2 padding=1x0"), "4x4x5");
  EXPECT_EQ(output_of("a: conv 6 kernel=4 dilation=3 padding=same groups=3"), "6x8x10");
  EXPECT_EQ(output_of("a: maxpool kernel=3 stride=2 padding=1"), "3x4x5");
  EXPECT_EQ(output_of("a: maxpool kernel=4", {2, {1, 1, 50}, 1}), "2x12");
  EXPECT_EQ(output_of("a: conv 5 kernel=1x3x3; b: global_avgpool", {2, {4, 8, 6}, 3}), "5x1x1x1");
  EXPECT_EQ(output_of("a: linear 7; b: batchnorm; c: add from=a,b"), "7");
  EXPECT_EQ(output_of("a: deconv 4"), "4x10x12");
  EXPECT_EQ(output_of("a: deconv 6 stride=2 padding=1 output_padding=1x0 groups=3"), "6x16x19");
  EXPECT_EQ(output_of("a: deconv 2 dilation=3 padding=2 output_padding=2"), "2x12x14");
  EXPECT_EQ(output_of("a: avgpool kernel=3 stride=2 padding=1; b: upsample 3x2"), "3x12x10");
  EXPECT_EQ(output_of("a: conv 2 kernel=1; b: concat from=a,input,a; c: groupnorm 7; d: scale -2"), "7x8x10");
}

TEST(Graph, CaseQuotesAndSpacesDoNotMatter) {
  EXPECT_EQ(output_of("a: Conv  3\tKernel = 3X3 PADDING= Same bias='False'; b: ADD from = a , input"), "3x8x10");
}

TEST(Graph, FaultsNameTheLineAndTheCure) {
  expect_refused("a: relu; b: convv 3", {"net.ini:2", "'b'", "Did you mean 'conv'"});
  expect_refused("a: conv 3 kernal=3", {"kernal", "Did you mean 'kernel'"});
  expect_refused("a: conv", {"output channels"});
  expect_refused("a: conv 0", {"'0'"});
  expect_refused("a: conv 3 4", {"stray '4'"});
  expect_refused("a: maxpool 2", {"stray '2'", "kernel"});
  expect_refused("a: conv 3 kernel=3x3x3", {"kernel=3x3x3", "2-D"});
  expect_refused("a: conv 3 stride=0", {"stride=0"});
  expect_refused("a: conv 3 kernel=1 kernel=3", {"kernel twice"});
  expect_refused("a: conv 3 kernel=9", {"3x9x9", "3x8x10"});
  expect_refused("a: conv 4 groups=3", {"groups=3"});
  expect_refused("a: conv 3 stride=2 padding=same", {"padding=same"});
  expect_refused("a: conv 2000000000 padding=2000000000", {"would have"});
  expect_refused("a: batchnorm momentum=0,1", {"momentum=0,1"});
  expect_refused("a: maxpool padding=2", {"half"});
  expect_refused("a: linear 5; b: conv 3", {"vector of 5"});
  expect_refused("a: conv 4; b: add from=a,input", {"4x6x8", "3x8x10"});
  expect_refused("a: relu; b: add", {"from=a,b"});
  expect_refused("a: relu; b: relu from=a,input", {"one layer"});
  expect_refused("first: relu; b: relu from=frist", {"frist", "Did you mean 'first'"});
  expect_refused("a: relu; b: relu from=input", {"net.ini:1", "no later layer"});
  expect_refused("a: maxpool; b: concat from=input,a", {"net.ini:2", "3x8x10", "3x4x5"});
  expect_refused("a: groupnorm 2", {"2 groups", "3x8x10"});
  expect_refused("a: deconv 2 padding=6", {"3x8x10", "2x-2x0"});
  expect_refused("a: deconv 2 stride=2 output_padding=2", {"output_padding=2"});
  expect_refused("a: deconv 2 dilation=3 padding=1 output_padding=2", {"padding=1", "stride plus the padding"});
  expect_refused("a: deconv 2 padding=same", {"padding=same"});
  expect_refused("a: dropout 50", {"'50'", "from 0 to 1"});
  expect_refused("a: scale", {"lacks its factor"});
  expect_refused("a: upsample 1.5", {"'1.5'", "whole number"});
  expect_refused("a: linear 4; b: instancenorm", {"vector of 4"});
  expect_refused("input: relu", {"another name"});
}

TEST(Tensors, StartAsPyTorchsDoAndDependOnlyOnSeedAndName) {
  const auto specs = list_tensors(graph_of("a: conv 60 kernel=5; b: batchnorm"));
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
  EXPECT_EQ(initial_tensors(list_tensors(graph_of("z: batchnorm; a: conv 60 kernel=5")), 7)[4].values,
            tensors[0].values);
}

TEST(Tensors, ADeconvsWeightStartsWithItsInputChannels) {
  const auto specs = list_tensors(graph_of("a: deconv 12 kernel=2 groups=3"));
  EXPECT_THAT(specs.at(0).shape, testing::ElementsAre(3, 4, 2, 2));
  EXPECT_THAT(specs.at(1).shape, testing::ElementsAre(12));
  EXPECT_EQ(specs.at(1).spread, 0.25F);
}

TEST(Tensors, GoChannelsLastAndComeBack) {
  const auto specs = list_tensors(graph_of("a: conv 2 kernel=1x2; b: batchnorm; c: linear 3"));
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
  const auto specs = list_tensors(graph_of("fc: linear 2"));
  const auto mismatch = [&] {
    match_tensors(specs, {{"fc.weight", {3, 240}, {}}, {"head.bias", {2}, {}}}, "w.safetensors");
  };
  support::expect_fault(support::fault_of(mismatch), ExitCode::bad_data,
                        {"w.safetensors", "3x240", "2x240", "fc.bias is missing", "head.bias"});
}

}  // namespace
}  // namespace hpctrain::models::test
