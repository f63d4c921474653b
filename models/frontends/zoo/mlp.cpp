#include "models/frontends/zoo/recipes.hpp"

namespace hpctrain::models {

Recipe mlp(const BuiltIn& model) {
  return {
      {"fc1", "linear 256"},  //
      {"act1", "relu"},      {"fc2", "linear 128"},
      {"act2", "relu"},      {"fc3", "linear " + std::to_string(model.outputs)},
  };
}

}  // namespace hpctrain::models
