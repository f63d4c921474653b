#include "models/frontends/zoo/zoo.hpp"

#include <gmock/gmock.h>

#include "models/frontends/layers/listing.hpp"
#include "tests/models/graph_of.hpp"

namespace hpctrain::models::test {
namespace {

using testing::HasSubstr;

constexpr Shape imagenet{3, {1, 224, 224}, 2};

Graph built_in(const BuiltIn& model) { return build_graph(built_in_layers(model), model.input); }

std::vector<NamedTensor> shapes_of(const BuiltIn& model) {
  std::vector<NamedTensor> tensors;
  const Graph graph = built_in(model);
  for (const TensorSpec& spec : graph.tensors) tensors.push_back({spec.name, spec.shape, {}});
  return tensors;
}

TEST(Zoo, SizesAreThePublishedOnes) {
  EXPECT_THAT(list_layers(built_in({"resnet18", imagenet, 1000})), HasSubstr("11,689,512 parameters, 3,628,"));
  EXPECT_THAT(list_layers(built_in({"resnet34", imagenet, 1000})), HasSubstr("21,797,672 parameters, 7,327,"));
  EXPECT_THAT(list_layers(built_in({"resnet50", imagenet, 1000})), HasSubstr("25,557,032 parameters, 8,178,"));
  EXPECT_THAT(list_layers(built_in({"resnet18", {3, {1, 32, 32}, 2}, 10})), HasSubstr("11,173,962 parameters"));
  EXPECT_THAT(list_layers(built_in({"cosmoflow", {4, {128, 128, 128}, 3}, 4})), HasSubstr("8,907,556 parameters"));
}

TEST(Zoo, AUnetsOutputHasItsInputsSize) {
  for (const Shape& input : {Shape{1, {1, 1, 1001}, 1}, Shape{3, {1, 100, 75}, 2}, Shape{2, {3, 37, 64}, 3}, image}) {
    for (const std::optional<int64_t> depth : {std::optional<int64_t>(), {0}, {1}, {7}}) {
      EXPECT_EQ(built_in({"unet", input, 5, {.depth = depth}}).output_shape(), (Shape{5, input.extent, input.rank}));
    }
  }
}

TEST(Zoo, DefaultsFitSmallInputsOfEveryRank) {
  for (const char* name : {"resnet18", "resnet50", "cosmoflow"}) {
    for (const Shape& input : {Shape{1, {1, 1, 20}, 1}, image, Shape{4, {4, 9, 16}, 3}}) {
      EXPECT_EQ(built_in({name, input, 3}).output_shape().elements(), 3) << name;
    }
  }
}

TEST(Zoo, OptionsAndOutputsFollowTheWeightsWhateverTheInput) {
  const auto resnet = shapes_of({"resnet34", imagenet, 7, {.width = 8}});
  EXPECT_EQ(complete_options({"resnet34", image}, resnet).stem, Stem::large);
  EXPECT_EQ(complete_options({"resnet34", image}, resnet).width, 8);
  EXPECT_EQ(complete_options({"resnet34", image}, {}).stem, Stem::small);
  for (const char* name : {"unet", "cosmoflow"}) {
    const auto options = complete_options({name, imagenet}, shapes_of({name, image, 7, {.width = 6, .depth = 2}}));
    EXPECT_EQ(options.width, 6);
    EXPECT_EQ(options.depth, 2);
  }
  for (const char* name : {"mlp", "convnet", "resnet18", "resnet34", "resnet50", "unet", "cosmoflow"}) {
    EXPECT_EQ(outputs_in(shapes_of({name, image, 7}), name), 7) << name;
  }
}

}  // namespace
}  // namespace hpctrain::models::test
