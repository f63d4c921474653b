#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace hpctrain {

/// A tensor on the host, with PyTorch's shape and element order.
struct NamedTensor {
  std::string name;
  std::vector<int64_t> shape;
  std::vector<float> values;
};

/// An entry of a state_dict that is no weight, such as a table of indices. It is saved as it came.
struct RawTensor {
  std::string name;
  std::string type;  ///< as safetensors calls it
  std::vector<int64_t> shape;
  std::string bytes;
};

}  // namespace hpctrain
