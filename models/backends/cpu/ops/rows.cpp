#include "models/backends/cpu/ops/rows.hpp"

namespace hpctrain::models::cpu {

[[gnu::noinline]] float* RowGroup::read(int number, AnyFloatArray matrix) const {
  float* to = tile(number);
  if (!is_short()) {
    std::fill_n(to + tile_floats() - row_lanes, row_lanes, 0.0F);
    widen(matrix, first * columns, columns, to);
    return to;
  }
  float widened[row_lanes * short_columns];
  const float* from = widened;
  if (count == row_lanes) {
    from = as_floats(matrix, first * columns, used_floats(), widened);
  } else {
    widen(matrix, first * columns, count * columns, widened);
    std::fill(widened + count * columns, widened + used_floats(), 0.0F);
  }
  for (int64_t column = 0; column < columns; ++column) {
    for (int lane = 0; lane < row_lanes; ++lane) to[column * row_lanes + lane] = from[lane * columns + column];
  }
  return to;
}

[[gnu::noinline]] float* RowGroup::repeat(int number, const float* row) const {
  float* to = tile(number);
  for (int64_t i = 0; i < tile_floats(); ++i) to[i] = i < used_floats() ? row[is_short() ? i / row_lanes : i] : 0;
  return to;
}

[[gnu::noinline]] void RowGroup::write(const float* from, AnyFloatArray matrix) const {
  if (!is_short()) return narrow(from, matrix, first * columns, columns);
  float in_order[row_lanes * short_columns];
  for (int64_t column = 0; column < columns; ++column) {
    for (int lane = 0; lane < row_lanes; ++lane) in_order[lane * columns + column] = from[column * row_lanes + lane];
  }
  narrow(in_order, matrix, first * columns, count * columns);
}

}  // namespace hpctrain::models::cpu
