#include "io/data/storage/box_copy.hpp"

#include <algorithm>
#include <cstring>
#include <span>

namespace hpctrain::data {
namespace {

template <typename Size>
void copy_runs(const CopyLoop loop, Size run, const std::byte* from, std::byte* to) {
  for (int64_t index = 0; index < loop.count; ++index) {
    std::memcpy(to + index * loop.to_step, from + index * loop.from_step, run);
  }
}

/// The first loop is the innermost.
void copy_nested(std::span<const CopyLoop> loops, size_t run, const std::byte* from, std::byte* to) {
  const CopyLoop outer = loops.back();
  if (loops.size() > 1) {
    for (int64_t index = 0; index < outer.count; ++index) {
      copy_nested(loops.first(loops.size() - 1), run, from + index * outer.from_step, to + index * outer.to_step);
    }
    return;
  }
  switch (run) {
    case 1: return copy_runs(outer, std::integral_constant<size_t, 1>{}, from, to);
    case 2: return copy_runs(outer, std::integral_constant<size_t, 2>{}, from, to);
    case 4: return copy_runs(outer, std::integral_constant<size_t, 4>{}, from, to);
    case 8: return copy_runs(outer, std::integral_constant<size_t, 8>{}, from, to);
    default: return copy_runs(outer, run, from, to);
  }
}

}  // namespace

Box box_of_rows(const Shard& shard, int64_t first, int64_t count) {
  Box box{std::vector<int64_t>(shard.array.shape.size()), shard.array.shape};
  if (shard.sample_axis) {
    box.corner[*shard.sample_axis] = first;
    box.sizes[*shard.sample_axis] = count;
  }
  return box;
}

Box box_of_rows(const Shard& shard, const Rows& rows) {
  return rows.box ? *rows.box : box_of_rows(shard, rows.first, rows.count);
}

Box intersection(Box box, const Box& other) {
  for (size_t axis = 0; axis < box.sizes.size(); ++axis) {
    const int64_t end = std::min(box.corner[axis] + box.sizes[axis], other.corner[axis] + other.sizes[axis]);
    box.corner[axis] = std::max(box.corner[axis], other.corner[axis]);
    box.sizes[axis] = end - box.corner[axis];
  }
  return box;
}

bool next_cell(Box& cell, const Box& wanted) {
  for (size_t axis = cell.corner.size(); axis-- > 0;) {
    cell.corner[axis] += cell.sizes[axis];
    if (cell.corner[axis] < wanted.corner[axis] + wanted.sizes[axis]) return true;
    while (cell.corner[axis] > wanted.corner[axis]) cell.corner[axis] -= cell.sizes[axis];
  }
  return false;
}

void copy_strided(std::vector<CopyLoop> loops, int64_t width, const std::byte* from, std::byte* to) {
  std::erase_if(loops, [](const CopyLoop& loop) { return loop.count == 1; });
  std::ranges::sort(loops, {}, &CopyLoop::to_step);
  auto outer = loops.begin();
  for (; outer != loops.end() && outer->from_step == width && outer->to_step == width; ++outer) width *= outer->count;
  if (outer == loops.end()) return static_cast<void>(std::memcpy(to, from, width));
  copy_nested({outer, loops.end()}, width, from, to);
}

void transpose_samples(const Shard& shard, int64_t count, size_t width, const std::byte* stored, std::byte* samples) {
  const std::vector<int64_t>& shape = shard.array.shape;
  std::vector<int64_t> from_steps(shape.size());
  auto step = static_cast<int64_t>(width);
  for (int axis = static_cast<int>(shape.size()); axis-- > 0;) {
    from_steps[axis] = step;
    if (axis != shard.sample_axis) step *= shape[axis];
  }
  std::vector<CopyLoop> loops;
  step = static_cast<int64_t>(width);
  for (size_t place = shard.axis_order.size(); place-- > 0;) {
    const int axis = shard.axis_order[place];
    loops.push_back({shape[axis], from_steps[axis], step});
    step *= shape[axis];
  }
  loops.push_back({count, step, step});
  copy_nested(loops, width, stored, samples);
}

void copy_to_samples(const Shard& shard, const Box& source, const std::byte* values, const Box& rows,
                     std::byte* samples) {
  int64_t run = shard.array.type.bytes;
  const int64_t row_bytes = run * product(rows.sizes) / (shard.sample_axis ? rows.sizes[*shard.sample_axis] : 1);
  int64_t from_step = run;
  int64_t step_in_row = run;
  std::vector<CopyLoop> loops;
  for (int axis = static_cast<int>(rows.sizes.size()); axis-- > 0;) {
    const int64_t start = std::max(source.corner[axis], rows.corner[axis]);
    const int64_t end = std::min(source.corner[axis] + source.sizes[axis], rows.corner[axis] + rows.sizes[axis]);
    const int64_t to_step = axis == shard.sample_axis ? row_bytes : step_in_row;
    values += (start - source.corner[axis]) * from_step;
    samples += (start - rows.corner[axis]) * to_step;
    if (loops.empty() && from_step == run && to_step == run) {
      run *= end - start;
    } else if (end - start > 1) {
      loops.push_back({end - start, from_step, to_step});
    }
    from_step *= source.sizes[axis];
    if (axis != shard.sample_axis) step_in_row *= rows.sizes[axis];
  }
  if (loops.empty()) loops.push_back({1, 0, 0});
  // Writing in order costs less than reading in order.
  std::sort(loops.begin(), loops.end(), [](CopyLoop a, CopyLoop b) { return a.to_step < b.to_step; });
  copy_nested(loops, run, values, samples);
}

}  // namespace hpctrain::data
