#include "models/zoo/zoo.hpp"

#include "core/error.hpp"
#include "models/zoo/recipes.hpp"

namespace hpctrain {

std::vector<LayerLine> built_in_layers(const std::string& name, int64_t outputs) {
  Recipe recipe;
  if (name == "mlp") recipe = mlp(outputs);
  if (name == "convnet") recipe = convnet(outputs);
  if (recipe.empty()) throw Error(ExitCode::bad_config, "there is no built-in model '" + name + "'");
  for (LayerLine& line : recipe) line.origin = "model " + name;
  return recipe;
}

}  // namespace hpctrain
