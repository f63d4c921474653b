#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "core/error.hpp"
#include "core/text.hpp"
#include "models/frontends/zoo/recipes.hpp"

// The Vision Transformer, with a class token. The tensors' names are timm's.

namespace hpctrain::models {
namespace {

constexpr int64_t usual_head_width = 64, widest_with_usual_heads = 1024;

void add_block(Recipe& recipe, const std::string& block, int64_t width, int64_t heads) {
  const std::string input = recipe.back().name;
  const auto add = [&](const char* part, const std::string& definition) {
    recipe.push_back({block + part, definition});
  };
  add(".norm1", "layernorm eps=1e-6");
  add(".attn", fmt::format("attention {}", heads));
  add(".sum1", fmt::format("add from={}.attn,{}", block, input));
  add(".norm2", "layernorm eps=1e-6");
  add(".mlp.fc1", fmt::format("linear {} per_position=true", 4 * width));
  add(".mlp.act", "gelu");
  add(".mlp.fc2", fmt::format("linear {} per_position=true", width));
  add(".sum2", fmt::format("add from={0}.mlp.fc2,{0}.sum1", block));
}

/// The shapes of the weights do not tell, but timm's models up to ViT-L all have heads of 64.
int64_t usual_heads(int64_t width, bool has_weights) {
  if (width % usual_head_width == 0 && (width <= widest_with_usual_heads || !has_weights))
    return width / usual_head_width;
  if (!has_weights) return 1;
  throw Error(ExitCode::bad_config,
              fmt::format("the weights do not say into how many heads their width of {} is split", width),
              "Set model.heads to the number that they were trained with.");
}

}  // namespace

Recipe vit(const BuiltIn& model) {
  const BuiltInOptions& options = model.options;
  std::vector<int64_t> kernel, grid;
  std::vector<std::string> padding;
  int64_t tokens = 1;
  for (const int64_t size : spatial_sizes(model.input.extent, model.input.rank)) {
    const int64_t side = kernel.emplace_back(std::min(*options.patch, size));
    tokens *= grid.emplace_back(ceil_div(size, side));
    padding.push_back(fmt::format("0:{}", round_up(size, side) - size));
  }
  const bool pads = std::ranges::count(padding, "0:0") < std::ssize(padding);
  const std::string window = kernel.empty() ? "" : fmt::format(" kernel={0} stride={0}", size_text(kernel));
  Recipe recipe{{"patch_embed.proj",
                 fmt::format("conv {}{}{}", *options.width, window, pads ? " padding=" + join(padding, "x") : "")},
                {"cls_token", "token"},
                {"pos_embed", "position"}};
  for (int64_t block = 0; block < *options.depth; ++block)
    add_block(recipe, fmt::format("blocks.{}", block), *options.width, *options.heads);
  const bool is_dense = *options.per_position;
  recipe.push_back({"pick", is_dense ? "crop 1:0" : fmt::format("crop 0:{}", tokens)});
  recipe.push_back({"norm", "layernorm eps=1e-6"});
  if (is_dense) recipe.push_back({"grid", "reshape size=" + size_text(grid)});
  recipe.push_back(
      {"head", is_dense ? fmt::format("deconv {}{}", model.outputs, window) : fmt::format("linear {}", model.outputs)});
  if (is_dense && pads) recipe.push_back({"trim", "crop " + join(padding, "x")});
  return recipe;
}

BuiltInOptions vit_options(const BuiltIn& model, const Weights& weights) {
  const BuiltInOptions& given = model.options;
  const Extent& size = model.input.extent;
  // An image of 224 gets patches of 16, and a small one still has some 64 of them.
  const int64_t fitting = std::clamp<int64_t>(std::bit_ceil<uint64_t>(std::max({size.d, size.h, size.w})) / 8, 1, 16);
  int64_t stored_patch = 0, blocks = 0;
  for (const size_t axis : {2, 3, 4})
    stored_patch = std::max(stored_patch, weight_size(weights, "patch_embed.proj", axis).value_or(0));
  while (weight_size(weights, fmt::format("blocks.{}.norm1", blocks))) ++blocks;
  const int64_t width = given.width.value_or(weight_size(weights, "norm").value_or(192));
  return {.width = width,
          .depth = given.depth.value_or(blocks > 0 ? blocks : 12),
          .heads = given.heads ? *given.heads : usual_heads(width, blocks > 0),
          .patch = given.patch.value_or(stored_patch > 0 ? stored_patch : fitting),
          .per_position = given.per_position.value_or(weight_size(weights, "head", 2).has_value())};
}

}  // namespace hpctrain::models
