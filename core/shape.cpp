#include "core/shape.hpp"

namespace hpctrain {

std::vector<int64_t> spatial_sizes(const Extent& extent, int rank) {
  std::vector<int64_t> sizes;
  for (int axis = 3 - rank; axis < 3; ++axis) sizes.push_back(extent[axis]);
  return sizes;
}

Extent extent_of(const std::vector<int64_t>& sizes) {
  Extent extent;
  int axis = 3 - static_cast<int>(sizes.size());
  for (const int64_t size : sizes) extent[axis++] = size;
  return extent;
}

std::string size_text(const std::vector<int64_t>& sizes) {
  std::string text;
  for (const int64_t size : sizes) text += (text.empty() ? "" : "x") + std::to_string(size);
  return text;
}

std::string to_string(const Shape& shape) {
  std::vector<int64_t> sizes = spatial_sizes(shape.extent, shape.rank);
  sizes.insert(sizes.begin(), shape.channels);
  return size_text(sizes);
}

}  // namespace hpctrain
