#include "io/data/packing.hpp"

#include <cmath>

#include "core/error.hpp"

namespace hpctrain {
namespace {

template <typename T>
void unpack_values(T* values, int64_t count, const Packing packing, double replacement) {
  const auto fill = static_cast<T>(packing.fill_value);
  const auto missing = static_cast<T>(packing.missing_value);
  for (int64_t index = 0; index < count; ++index) {
    const T value = values[index];
    const bool marked = (value == fill) | (value == missing) | (packing.has_marks & std::isnan(value));
    const double unpacked = value * packing.scale + packing.offset;
    values[index] = static_cast<T>(marked ? replacement : unpacked);
  }
}

}  // namespace

StoredType Packing::unpacked_type(StoredType stored) const {
  if (!applies()) return stored;
  const bool narrow = stored.bytes <= (stored.kind == NumberKind::floating ? 4 : 2);
  return {NumberKind::floating, static_cast<uint8_t>(narrow ? 4 : 8)};
}

void Packing::unpack(std::byte* values, int64_t count, ElementType type, double replacement) const {
  if (!applies()) return;
  if (type == ElementType::float32) return unpack_values(reinterpret_cast<float*>(values), count, *this, replacement);
  if (type == ElementType::float64) return unpack_values(reinterpret_cast<double*>(values), count, *this, replacement);
  throw Error(ExitCode::failure, "packed values were asked for as " + type_name(type));
}

}  // namespace hpctrain
