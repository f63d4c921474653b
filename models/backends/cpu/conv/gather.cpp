#include "models/backends/cpu/conv/gather.hpp"

#include <algorithm>
#include <cstring>

#include "models/backends/cpu/device/vectors.hpp"

namespace hpctrain::models::cpu {
namespace {

/// Copies `count` items of `bytes` each, which lie `pitch` bytes apart.
using RowCopier = void (*)(const std::byte* from, int64_t pitch, int64_t bytes, int64_t count, std::byte* to);

void copy_items(const std::byte* from, int64_t pitch, int64_t bytes, int64_t count, std::byte* to) {
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * bytes, from + i * pitch, bytes);
}

void copy_dense_items(const std::byte* from, int64_t /*pitch*/, int64_t bytes, int64_t count, std::byte* to) {
  std::memcpy(to, from, count * bytes);
}

template <int64_t bytes>
void copy_words(const std::byte* from, int64_t pitch, int64_t /*bytes*/, int64_t count, std::byte* to) {
  if (pitch == -bytes) return vectorised([=] { copy_items(from, -bytes, bytes, count, to); });
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; ++i) std::memcpy(to + i * bytes, from + i * pitch, bytes);
}

RowCopier row_copier(int64_t pitch, int64_t bytes) {
  if (pitch == bytes) return copy_dense_items;
  switch (bytes) {
    case 1: return copy_words<1>;
    case 2: return copy_words<2>;
    case 4: return copy_words<4>;
    case 8: return copy_words<8>;
    default: return copy_items;
  }
}

}  // namespace

void gather_positions(const View& view, const Extent& extent, const PositionRun& run, size_t element_bytes,
                      size_t bytes, const std::byte* sample, std::byte* to) {
  const auto unit = static_cast<int64_t>(element_bytes), size = static_cast<int64_t>(bytes);
  const RowCopier copy = row_copier(view.strides.w * unit, size);
  int64_t d = run.first / extent.w / extent.h, h = run.first / extent.w % extent.h;
  // `row` is where the row starts within the run.
  for (int64_t row = -(run.first % extent.w); row < run.count; row += extent.w) {
    const int64_t begin = std::max({int64_t{0}, view.shift.w, -row});
    const int64_t end = std::min({extent.w, extent.w + view.shift.w, run.count - row});
    if (begin < end && view.covers(extent, d, h, begin)) {
      copy(sample + view.offset(d, h, begin) * unit, view.strides.w * unit, size, end - begin,
           to + (row + begin) * size);
    }
    if (++h == extent.h) {
      h = 0;
      ++d;
    }
  }
}

}  // namespace hpctrain::models::cpu
