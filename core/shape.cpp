#include "core/shape.hpp"

namespace hpctrain {

std::vector<int64_t> spatial_sizes(const Extent& extent, int rank) {
  std::vector<int64_t> sizes;
  for (int axis = 3 - rank; axis < 3; ++axis) sizes.push_back(extent[axis]);
  return sizes;
}

std::string to_string(const Shape& shape) {
  std::string text = std::to_string(shape.channels);
  for (const int64_t size : spatial_sizes(shape.extent, shape.rank)) text += "x" + std::to_string(size);
  return text;
}

}  // namespace hpctrain
