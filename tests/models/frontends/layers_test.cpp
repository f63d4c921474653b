#include <gmock/gmock.h>

#include "tests/models/graph_of.hpp"
#include "tests/support/faults.hpp"

namespace hpctrain::models::test {
namespace {

std::string output_of(const std::string& text, const Shape& input = image) {
  return to_string(graph_of(text, input).output_shape());
}

void expect_refused(const std::string& text, std::initializer_list<std::string> words) {
  support::expect_fault(support::fault_of([&] { graph_of(text); }), ExitCode::bad_config, words);
}

TEST(Layers, ShapesFollowPyTorch) {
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

TEST(Layers, CaseQuotesAndSpacesDoNotMatter) {
  EXPECT_EQ(output_of("a: Conv  3\tKernel = 3X3 PADDING= Same bias='False'; b: ADD from = a , input"), "3x8x10");
}

TEST(Layers, FaultsNameTheLineAndTheCure) {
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

TEST(Layers, ChannelwiseKindsHavePyTorchsShapesAndTensors) {
  EXPECT_EQ(output_of("a: layernorm; b: elu alpha=2; c: softmax; d: prelu 3"), "3x8x10");
  EXPECT_EQ(output_of("a: global_avgpool; b: mul from=a,input"), "3x8x10");
  EXPECT_EQ(output_of("a: linear 3; b: conv 1 kernel=1 from=input; c: mul from=a,b,input"), "3x8x10");
  const auto tensors = graph_of("a: prelu; b: prelu 3 init=0.5; c: layernorm").tensors;
  ASSERT_EQ(tensors.size(), 4);
  EXPECT_THAT(tensors[0],
              testing::AllOf(testing::Field(&TensorSpec::name, "a.weight"), testing::Field(&TensorSpec::start, 0.25F)));
  EXPECT_THAT(tensors[0].shape, testing::ElementsAre(1));
  EXPECT_THAT(tensors[1].shape, testing::ElementsAre(3));
  EXPECT_EQ(tensors[1].start, 0.5F);
  EXPECT_EQ(tensors[3].name, "c.bias");

  expect_refused("a: prelu 2", {"net.ini:1", "2 slopes", "prelu 3"});
  expect_refused("a: relu; b: mul", {"mul from=a,b"});
  expect_refused("a: conv 3; b: mul from=a,input", {"net.ini:2", "3x6x8", "3x8x10"});
  expect_refused("a: linear 4; b: mul from=a,input", {"4x1x1", "3x8x10"});
  expect_refused("a: softmax 1", {"stray '1'"});
}

}  // namespace
}  // namespace hpctrain::models::test
