#include "io/data/conventions/packing.hpp"

#include <algorithm>

namespace hpctrain::data {

bool Packing::is_missing(double stored) const {
  if (std::isnan(stored)) return has_marks;
  return stored < valid_min || stored > valid_max || std::ranges::find(marks, stored) != marks.end();
}

void Packing::add_mark(double stored) {
  has_marks = true;
  if (!std::isnan(stored) && std::ranges::find(marks, stored) == marks.end()) marks.push_back(stored);
}

void Packing::add_range(double least, double greatest) {
  // With the arguments in this order, a bound that is NaN changes nothing.
  valid_min = std::max(valid_min, least);
  valid_max = std::min(valid_max, greatest);
  has_marks |= has_valid_range();
}

StoredType unpacked_type(StoredType stored) {
  const bool narrow = stored.bytes <= (stored.kind == NumberKind::floating ? 4 : 2);
  return {NumberKind::floating, static_cast<uint8_t>(narrow ? 4 : 8)};
}

double rounded_to(double number, StoredType type) {
  if (type.kind != NumberKind::floating || type.bytes == 8 || !std::isnormal(number)) return number;
  if (type.bytes == 4) return static_cast<float>(number);
  // A float16 has 10 mantissa bits, and its exponents run from -14 to 15.
  const int last_bit = std::max(std::ilogb(number), -14) - 10;
  const double rounded = std::ldexp(std::nearbyint(std::ldexp(number, -last_bit)), last_bit);
  return std::abs(rounded) < 0x1p16 ? rounded : std::copysign(std::numeric_limits<double>::infinity(), number);
}

}  // namespace hpctrain::data
