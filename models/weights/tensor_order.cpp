#include "models/weights/tensor_order.hpp"

#include <algorithm>

namespace hpctrain::models {
namespace {

// Turns each [outer][inner] matrix among `size` values into [inner][outer].
void transpose_rows(const float* from, float* to, int64_t size, int64_t outer, int64_t inner) {
  if (outer == 1 || inner == 1) {
    std::copy_n(from, size, to);
    return;
  }
  // So many of the written rows at a time that their cache lines last until they are full.
  constexpr int64_t band = 64;
  for (int64_t row = 0; row < size; row += outer * inner) {
    for (int64_t first = 0; first < inner; first += band) {
      const int64_t end = std::min(inner, first + band);
      for (int64_t i = 0; i < outer; ++i) {
        for (int64_t j = first; j < end; ++j) to[row + j * outer + i] = from[row + i * inner + j];
      }
    }
  }
}

}  // namespace

void to_channels_last(const TensorSpec& spec, const float* from, float* to) {
  transpose_rows(from, to, spec.size(), spec.row_channels, spec.row_positions);
}

void to_pytorch_order(const TensorSpec& spec, const float* from, float* to) {
  transpose_rows(from, to, spec.size(), spec.row_positions, spec.row_channels);
}

}  // namespace hpctrain::models
