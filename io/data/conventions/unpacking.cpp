#include "io/data/conventions/unpacking.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <vector>

#include "io/data/storage/box_copy.hpp"
#include "io/data/worker_pool.hpp"

namespace hpctrain::data {
namespace {

/// The main loop has no branches and no inner loop over the marks, so that it vectorises.
template <typename T>
void unpack_values(T* values, int64_t count, const Packing& packing, double fill) {
  constexpr T nan = std::numeric_limits<T>::quiet_NaN();
  const std::vector<double>& marks = packing.marks;
  for (size_t mark = 2; mark < marks.size(); ++mark)
    std::replace(values, values + count, static_cast<T>(marks[mark]), nan);
  const T first = marks.empty() ? nan : static_cast<T>(marks[0]);
  const T second = marks.size() < 2 ? nan : static_cast<T>(marks[1]);
  const auto least = static_cast<T>(packing.valid_min);
  const auto greatest = static_cast<T>(packing.valid_max);
  const bool has_marks = packing.has_marks;
  const double scale = packing.scale;
  const double offset = packing.offset;
  for (int64_t index = 0; index < count; ++index) {
    const T value = values[index];
    const bool marked =
        (value == first) | (value == second) | (value < least) | (value > greatest) | (has_marks & std::isnan(value));
    const double unpacked = value * scale + offset;
    values[index] = static_cast<T>(marked ? fill : unpacked);
  }
}

/// Calls `visit(place, packing)` for each value of some rows that a source of a virtual dataset fills.
template <typename Visit>
class SourceValues {
 public:
  SourceValues(const Shard& shard, const Rows& rows, Visit visit)
      : box_(box_of_rows(shard, rows)), visit_(visit), strides_(shard.array.shape.size()) {
    int64_t stride = 1;
    for (int axis = static_cast<int>(strides_.size()); axis-- > 0;) {
      if (axis == shard.sample_axis) continue;
      strides_[axis] = stride;
      stride *= box_.sizes[axis];
    }
    if (shard.sample_axis) strides_[*shard.sample_axis] = stride;
  }

  void walk(const SourcePacking& source, int axis = 0, int64_t place = 0) const {
    if (axis == std::ssize(strides_)) return visit_(place, source.packing);
    const SlabAxis& slab = source.slab[axis];
    const int64_t origin = box_.corner[axis];
    const int64_t end = std::min(slab.end, origin + box_.sizes[axis]);
    for (int64_t index = std::max(slab.start, origin); index < end; ++index) {
      if (slab.block >= slab.stride || (index - slab.start) % slab.stride < slab.block) {
        walk(source, axis + 1, place + (index - origin) * strides_[axis]);
      }
    }
  }

 private:
  Box box_;
  Visit visit_;
  std::vector<int64_t> strides_;
};

template <typename T>
void unpack_floats(const Shard& shard, const Rows& rows, int64_t count, double fill, T* values) {
  const StoredArray& array = shard.array;
  if (array.source_packings.empty()) {
    return fork_pieces(count, sizeof(T), [&](int64_t first, int64_t length) {
      unpack_values(values + first, length, array.packing, fill);
    });
  }
  // Where mappings overlap, HDF5 reads the last, so each starts from the stored numbers.
  const std::vector<T> stored(values, values + count);
  unpack_values(values, count, array.packing, fill);
  const SourceValues parts(shard, rows, [&](int64_t place, const Packing& packing) {
    const double number = stored[place];
    values[place] = static_cast<T>(packing.is_missing(number) ? fill : number * packing.scale + packing.offset);
  });
  for (const SourcePacking& source : array.source_packings) parts.walk(source);
}

bool double_holds(const std::byte* integer, NumberKind kind) {
  uint64_t size = 0;
  std::memcpy(&size, integer, sizeof(size));
  if (kind == NumberKind::signed_integer && size >> 63 != 0) size = 0 - size;
  return size >> 53 == 0 || size >> std::countr_zero(size) >> 53 == 0;
}

}  // namespace

void unpack_rows(const Shard& shard, const Rows& rows, ElementType type, double fill, std::byte* values) {
  const StoredArray& array = shard.array;
  const int64_t count = shard.values_in(rows);
  const StoredType stored{array.type.kind, array.type.bytes};
  if (array.type.swapped) swap_byte_order(values, count, stored.bytes);
  std::vector<int64_t> inexact;
  if (array.has_wide_integers() && array.conventions == config::Conventions::all) {
    for (int64_t place = 0; place < count; ++place) {
      if (!double_holds(values + 8 * place, stored.kind)) inexact.push_back(place);
    }
  }
  widen_in_place(values, count, stored, type);
  if (type == ElementType::float32 && array.is_packed()) {
    unpack_floats(shard, rows, count, fill, reinterpret_cast<float*>(values));
  } else if (type == ElementType::float64) {
    auto* numbers = reinterpret_cast<double*>(values);
    // netCDF's default fill for int64 is too large for a double, so missing values are recognised first.
    const double gap = inexact.empty() ? fill : std::numeric_limits<double>::quiet_NaN();
    if (array.is_packed()) unpack_floats(shard, rows, count, gap, numbers);
    if (inexact.empty()) return;
    for (const int64_t place : inexact) numbers[place] += std::numeric_limits<double>::infinity();
    std::replace_if(
        numbers, numbers + count, [](double number) { return std::isnan(number); }, fill);
  } else if (array.is_packed()) {
    throw Error(ExitCode::failure, "packed values were asked for as " + type_name(type));
  }
}

bool doubles_hold(const std::byte* integers, int64_t count, NumberKind kind) {
  for (int64_t place = 0; place < count; ++place) {
    if (!double_holds(integers + 8 * place, kind)) return false;
  }
  return true;
}

Error inexact_integer(const Shard& shard, int64_t row) {
  return data_fault(shard, row, "it holds a 64-bit integer above 2^53, which a double cannot hold and would be rounded",
                    "Subtract an offset from such numbers, or store them as floats.");
}

}  // namespace hpctrain::data
