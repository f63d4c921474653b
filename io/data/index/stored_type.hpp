#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/element_type.hpp"

namespace hpctrain::data {

enum class NumberKind : uint8_t { unsigned_integer, signed_integer, floating };

/// A number as a file holds it: an integer of 1, 2, 4 or 8 bytes, or an IEEE float of 2, 4 or 8.
struct StoredType {
  NumberKind kind = NumberKind::floating;
  uint8_t bytes = 8;
  bool swapped = false;  ///< not in the host's byte order

  bool operator==(const StoredType&) const = default;
};

StoredType as_stored(ElementType type);

/// Whether `wide` holds every value of `narrow`.
bool holds(StoredType wide, StoredType narrow);

/// As in "uint8".
std::string type_name(StoredType type);
std::string type_name(ElementType type);

/// The narrowest type that holds every value of all `types`. For 64-bit integers that is float64, exact up to 2^53.
ElementType common_type(const std::vector<StoredType>& types);

void swap_byte_order(std::byte* values, int64_t count, size_t width);

/// Converts the `count` values at the start of `values` to a type at least as wide, for which there must be room.
void widen_in_place(std::byte* values, int64_t count, StoredType from, ElementType to);

}  // namespace hpctrain::data
