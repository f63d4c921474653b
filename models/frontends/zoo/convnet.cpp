#include "models/frontends/zoo/recipes.hpp"

namespace hpctrain::models {

Recipe convnet(const BuiltIn& model) {
  return {
      {"conv1", "conv 32 padding=1 bias=false"},
      {"norm1", "batchnorm"},
      {"act1", "relu"},
      {"pool1", "maxpool"},
      {"conv2", "conv 64 padding=1 bias=false"},
      {"norm2", "batchnorm"},
      {"act2", "relu"},
      {"pool2", "maxpool"},
      {"fc1", "linear 128"},
      {"act3", "relu"},
      {"fc2", "linear " + std::to_string(model.outputs)},
  };
}

}  // namespace hpctrain::models
