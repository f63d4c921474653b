#include "io/data/index/stored_type.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

namespace hpctrain::data {
namespace {

template <typename Function>
void visit_stored_type(StoredType type, Function function) {
  const auto choose = [&](auto unsigned_integer, auto signed_integer, auto floating) {
    switch (type.kind) {
      case NumberKind::unsigned_integer: return function(unsigned_integer);
      case NumberKind::signed_integer: return function(signed_integer);
      case NumberKind::floating: return function(floating);
    }
  };
  switch (type.bytes) {
    case 1: return type.kind == NumberKind::signed_integer ? function(int8_t{}) : function(uint8_t{});
    case 2: return choose(uint16_t{}, int16_t{}, Float16{});
    case 4: return choose(uint32_t{}, int32_t{}, float{});
    default: return choose(uint64_t{}, int64_t{}, double{});
  }
}

template <typename Word, typename Swap>
void swap_words(std::byte* values, int64_t count, Swap swap) {
  for (int64_t index = 0; index < count; ++index) {
    Word word;
    std::memcpy(&word, values + index * sizeof(Word), sizeof(Word));
    word = swap(word);
    std::memcpy(values + index * sizeof(Word), &word, sizeof(Word));
  }
}

template <typename To, typename From>
To convert_number(From value) {
  if constexpr (std::is_same_v<From, Float16>) {
    return convert_number<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, Float16>) {
    return Float16(static_cast<float>(value));
  } else {
    return static_cast<To>(value);
  }
}

/// It runs from the back, so that nothing is overwritten before it is read, and in tiles, so that the loop vectorises.
template <typename From, typename To>
void widen_values(std::byte* values, int64_t count) {
  constexpr int64_t tile = 256;
  std::array<From, tile> narrow;
  for (int64_t end = count; end > 0; end -= tile) {
    const int64_t start = std::max<int64_t>(0, end - tile);
    std::memcpy(narrow.data(), values + start * sizeof(From), (end - start) * sizeof(From));
    for (int64_t index = start; index < end; ++index) {
      const To wide = convert_number<To>(narrow[index - start]);
      std::memcpy(values + index * sizeof(To), &wide, sizeof(To));
    }
  }
}

}  // namespace

bool holds(StoredType wide, StoredType narrow) {
  if (wide.kind == narrow.kind) return wide.bytes >= narrow.bytes;
  return wide.kind > narrow.kind && wide.bytes > narrow.bytes;
}

StoredType as_stored(ElementType type) {
  return visit_element_type(type, []<typename T>(std::type_identity<T>) {
    const NumberKind integer = std::is_signed_v<T> ? NumberKind::signed_integer : NumberKind::unsigned_integer;
    return StoredType{std::is_integral_v<T> ? integer : NumberKind::floating, sizeof(T)};
  });
}

std::string type_name(StoredType type) {
  constexpr std::array kinds{"uint", "int", "float"};
  return kinds[static_cast<size_t>(type.kind)] + std::to_string(8 * type.bytes);
}

std::string type_name(ElementType type) { return type_name(as_stored(type)); }

ElementType common_type(const std::vector<StoredType>& types) {
  using enum ElementType;
  for (const ElementType candidate : {uint8, int8, uint16, int16, float16, uint32, int32, float32}) {
    const auto fits = [&](StoredType type) { return holds(as_stored(candidate), type); };
    if (std::all_of(types.begin(), types.end(), fits)) return candidate;
  }
  return float64;
}

void swap_byte_order(std::byte* values, int64_t count, size_t width) {
  if (width == 2) swap_words<uint16_t>(values, count, [](uint16_t word) { return __builtin_bswap16(word); });
  if (width == 4) swap_words<uint32_t>(values, count, [](uint32_t word) { return __builtin_bswap32(word); });
  if (width == 8) swap_words<uint64_t>(values, count, [](uint64_t word) { return __builtin_bswap64(word); });
}

void widen_in_place(std::byte* values, int64_t count, StoredType from, ElementType to) {
  if (from.swapped) swap_byte_order(values, count, from.bytes);
  visit_stored_type(from, [&]<typename From>(From) {
    visit_element_type(to, [&]<typename To>(std::type_identity<To>) {
      if constexpr (!std::is_same_v<From, To> && sizeof(From) <= sizeof(To)) widen_values<From, To>(values, count);
    });
  });
}

}  // namespace hpctrain::data
