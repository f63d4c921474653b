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

}  // namespace hpctrain
