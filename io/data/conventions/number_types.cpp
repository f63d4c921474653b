#include "io/data/conventions/number_types.hpp"

#include <array>
#include <bit>

namespace hpctrain::data {
namespace {

bool is_ieee(hid_t type, size_t bytes) {
  const size_t bits = 8 * bytes;
  const size_t exponent_bits = bytes == 2 ? 5 : bytes == 4 ? 8 : 11;
  const size_t mantissa_bits = bits - 1 - exponent_bits;
  std::array<size_t, 5> fields{};
  hdf5::check(H5Tget_fields(type, fields.data(), &fields[1], &fields[2], &fields[3], &fields[4]));
  return bytes > 1 && fields == std::array<size_t, 5>{bits - 1, mantissa_bits, exponent_bits, 0, mantissa_bits} &&
         H5Tget_ebias(type) == (size_t{1} << (exponent_bits - 1)) - 1;
}

}  // namespace

std::optional<StoredType> usual_type(hid_t type) {
  const H5T_class_t type_class = H5Tget_class(type);
  if (type_class == H5T_ENUM) return usual_type(hdf5::own(H5Tget_super(type)).get());
  const size_t bytes = H5Tget_size(type);
  const H5T_order_t order = H5Tget_order(type);
  if (bytes > 8 || !std::has_single_bit(bytes) || H5Tget_precision(type) != 8 * bytes) return std::nullopt;
  if (order == H5T_ORDER_VAX || (type_class == H5T_FLOAT && !is_ieee(type, bytes))) return std::nullopt;
  NumberKind kind = NumberKind::unsigned_integer;
  if (type_class == H5T_FLOAT) kind = NumberKind::floating;
  if (type_class == H5T_INTEGER && H5Tget_sign(type) == H5T_SGN_2) kind = NumberKind::signed_integer;
  return StoredType{kind, static_cast<uint8_t>(bytes), bytes > 1 && order != H5Tget_order(H5T_NATIVE_INT)};
}

std::optional<std::string> other_than_numbers(hid_t type) {
  switch (hdf5::check(H5Tget_class(type))) {
    case H5T_INTEGER:
    case H5T_FLOAT:
    case H5T_ENUM:
    case H5T_BITFIELD: return std::nullopt;
    case H5T_STRING: return "text";
    case H5T_COMPOUND: return "a compound type (records or complex numbers)";
    case H5T_VLEN: return "sequences of varying length";
    case H5T_ARRAY: return "an array in each element";
    case H5T_REFERENCE: return "references to other objects";
    default: return "a type that is not a real number";
  }
}

std::vector<std::string> field_names(hid_t type) {
  std::vector<std::string> names;
  for (int member = 0; H5Tget_class(type) == H5T_COMPOUND && member < H5Tget_nmembers(type); ++member) {
    const Handle<char*, H5free_memory> name(H5Tget_member_name(type, member));
    names.emplace_back(name.get() == nullptr ? "" : name.get());
  }
  return names;
}

hdf5::Object record_type(hid_t compound) {
  const std::vector<std::string> names = field_names(compound);
  hdf5::Object numbers = hdf5::own(H5Tcreate(H5T_COMPOUND, H5Tget_size(compound)));
  bool has_all = true;
  for (unsigned member = 0; member < names.size(); ++member) {
    const hdf5::Object type = hdf5::own(H5Tget_member_type(compound, member));
    const bool is_fixed_text = H5Tget_class(type.get()) == H5T_STRING && H5Tis_variable_str(type.get()) == 0;
    const bool is_plain = H5Tget_class(type.get()) == H5T_ARRAY
                              ? !other_than_numbers(hdf5::own(H5Tget_super(type.get())).get())
                              : is_fixed_text || !other_than_numbers(type.get());
    if (is_plain)
      hdf5::check(H5Tinsert(numbers.get(), names[member].c_str(), H5Tget_member_offset(compound, member), type.get()));
    has_all = has_all && is_plain;
  }
  return has_all ? hdf5::own(H5Tcopy(compound)) : std::move(numbers);
}

}  // namespace hpctrain::data
