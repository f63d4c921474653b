#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "core/error.hpp"
#include "models/frontends/zoo/recipes.hpp"

// A U-Net whose output has its input's size, whatever that is.

namespace hpctrain::models {
namespace {

void add_double_conv(Recipe& recipe, const std::string& level, int64_t channels, NormKind norm) {
  for (const int number : {1, 2}) {
    const auto add = [&](const char* part, const std::string& definition) {
      recipe.push_back({fmt::format("{}.{}{}", level, part, number), definition});
    };
    add("conv", fmt::format("conv {} padding=1{}", channels, norm == NormKind::none ? "" : " bias=false"));
    if (norm == NormKind::batch) add("norm", "batchnorm");
    if (norm == NormKind::group) add("norm", fmt::format("groupnorm {}", std::gcd(channels, 8)));
    if (norm == NormKind::instance) add("norm", "instancenorm");
    add("relu", "relu");
  }
}

// Goes down from `level`, and comes back up to it.
void add_level(Recipe& recipe, const BuiltInOptions& options, int64_t level, int64_t channels,
               std::vector<int64_t> sizes) {
  if (level > *options.depth) return add_double_conv(recipe, "bottom", channels, *options.norm);
  // An axis with one position left is pooled no more, and the position that an odd size loses is given back.
  std::vector<int64_t> factors, lost;
  for (int64_t& size : sizes) {
    factors.push_back(std::min<int64_t>(size, 2));
    lost.push_back(size % factors.back());
    size /= factors.back();
  }
  const std::string down = fmt::format("down{}", level);
  const std::string up = fmt::format("up{}", level);
  add_double_conv(recipe, down, channels, *options.norm);
  const std::string skip = recipe.back().name;
  recipe.push_back({down + ".pool", fmt::format("maxpool kernel={}", fmt::join(factors, "x"))});

  add_level(recipe, options, level + 1, std::min(2 * channels, int64_t{1} << 32), sizes);

  std::string deconv =
      fmt::format("deconv {0} kernel={1} stride={1}", channels, fmt::to_string(fmt::join(factors, "x")));
  if (std::ranges::count(lost, 1) > 0) deconv += fmt::format(" output_padding={}", fmt::join(lost, "x"));
  recipe.push_back({up + ".deconv", deconv});
  recipe.push_back({up + ".join", fmt::format("concat from={},{}.deconv", skip, up)});
  add_double_conv(recipe, up, channels, *options.norm);
}

NormKind norm_in(const Weights& weights) {
  if (!weight_size(weights, "bottom.conv1")) return NormKind::batch;
  const std::optional<int64_t> channels = weight_size(weights, "bottom.norm1");
  if (!channels) return NormKind::none;
  if (std::ranges::count(weights, "bottom.norm1.running_mean", &NamedTensor::name) > 0) return NormKind::batch;
  // With so few channels each is a group of its own, and the two norms are the same.
  if (8 % *channels == 0) return NormKind::group;
  throw Error(ExitCode::bad_config, "the weights do not say whether their norms are group norms or instance norms",
              "Set model.norm to group or instance, whichever they were trained with.");
}

}  // namespace

Recipe unet(const BuiltIn& model) {
  Recipe recipe;
  add_level(recipe, model.options, 1, *model.options.width, spatial_sizes(model.input.extent, model.input.rank));
  recipe.push_back({"head", fmt::format("conv {} kernel=1", model.outputs)});
  return recipe;
}

BuiltInOptions unet_options(const BuiltIn& model, const Weights& weights) {
  const Extent& size = model.input.extent;
  // The lowest level keeps two positions, as a norm over one would erase it.
  const int64_t room = std::bit_width<uint64_t>(std::max({size.d, size.h, size.w}) / 4);
  const std::optional<int64_t> bottom = weight_size(weights, "bottom.conv2");
  const int64_t depth = count_stages(weights, "up", ".deconv").value_or(bottom ? 0 : std::clamp<int64_t>(room, 1, 4));
  return {.width = model.options.width.value_or(weight_size(weights, "up1.conv2").value_or(bottom.value_or(32))),
          .depth = model.options.depth.value_or(depth),
          .norm = model.options.norm ? *model.options.norm : norm_in(weights)};
}

}  // namespace hpctrain::models
