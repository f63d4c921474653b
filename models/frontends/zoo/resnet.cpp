#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "models/frontends/zoo/recipes.hpp"

// ResNet v1.5, in which a bottleneck's 3x3 convolution takes the stride. The tensors' names are torchvision's.

namespace hpctrain::models {
namespace {

enum class Block { basic, bottleneck };

std::string plain_conv(int64_t channels, int kernel, int stride) {
  std::string line = fmt::format("conv {} kernel={}", channels, kernel);
  if (stride > 1) line += fmt::format(" stride={}", stride);
  if (kernel > 1) line += fmt::format(" padding={}", kernel / 2);
  return line + " bias=false";
}

// Returns the block's output channels.
int64_t add_block(Recipe& recipe, const std::string& prefix, Block block, int64_t channels_in, int64_t width,
                  int stride) {
  const bool basic = block == Block::basic;
  const int64_t channels_out = basic ? width : 4 * width;
  const auto convs =
      basic ? std::vector{plain_conv(width, 3, stride), plain_conv(width, 3, 1)}
            : std::vector{plain_conv(width, 1, 1), plain_conv(width, 3, stride), plain_conv(channels_out, 1, 1)};
  std::string shortcut = recipe.back().name;
  for (size_t number = 1; number <= convs.size(); ++number) {
    recipe.push_back({fmt::format("{}conv{}", prefix, number), convs[number - 1]});
    recipe.push_back({fmt::format("{}bn{}", prefix, number), "batchnorm"});
    if (number < convs.size()) recipe.push_back({fmt::format("{}relu{}", prefix, number), "relu"});
  }
  const std::string branch = recipe.back().name;
  if (stride > 1 || channels_in != channels_out) {
    recipe.push_back({prefix + "downsample.0", plain_conv(channels_out, 1, stride) + " from=" + shortcut});
    recipe.push_back({prefix + "downsample.1", "batchnorm"});
    shortcut = recipe.back().name;
  }
  recipe.push_back({prefix + "sum", fmt::format("add from={},{}", branch, shortcut)});
  recipe.push_back({prefix + "out", "relu"});
  return channels_out;
}

Recipe resnet(const BuiltIn& model, Block block, const std::array<int, 4>& blocks) {
  const int64_t width = *model.options.width;
  const bool large = model.options.stem == Stem::large;
  Recipe recipe{{"conv1", plain_conv(width, large ? 7 : 3, large ? 2 : 1)}, {"bn1", "batchnorm"}, {"relu", "relu"}};
  if (large) recipe.push_back({"maxpool", "maxpool kernel=3 stride=2 padding=1"});
  int64_t channels = width;
  for (int stage = 0; stage < 4; ++stage) {
    for (int index = 0; index < blocks.at(stage); ++index) {
      channels = add_block(recipe, fmt::format("layer{}.{}.", stage + 1, index), block, channels, width << stage,
                           stage > 0 && index == 0 ? 2 : 1);
    }
  }
  recipe.push_back({"avgpool", "global_avgpool"});
  recipe.push_back({"fc", fmt::format("linear {}", model.outputs)});
  return recipe;
}

}  // namespace

Recipe resnet18(const BuiltIn& model) { return resnet(model, Block::basic, {2, 2, 2, 2}); }
Recipe resnet34(const BuiltIn& model) { return resnet(model, Block::basic, {3, 4, 6, 3}); }
Recipe resnet50(const BuiltIn& model) { return resnet(model, Block::bottleneck, {3, 4, 6, 3}); }
Recipe resnet101(const BuiltIn& model) { return resnet(model, Block::bottleneck, {3, 4, 23, 3}); }
Recipe resnet152(const BuiltIn& model) { return resnet(model, Block::bottleneck, {3, 8, 36, 3}); }

BuiltInOptions resnet_options(const BuiltIn& model, const Weights& weights) {
  const Extent& size = model.input.extent;
  const int64_t kernel = weight_size(weights, "conv1", 2).value_or(std::max({size.d, size.h, size.w}) <= 64 ? 3 : 7);
  return {.width = model.options.width.value_or(weight_size(weights, "bn1").value_or(64)),
          .stem = model.options.stem.value_or(kernel == 3 ? Stem::small : Stem::large)};
}

}  // namespace hpctrain::models
