#include "io/data/netcdf_attributes.hpp"

#include <fmt/core.h>

#include <cmath>

#include "core/text.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain {
namespace {

/// What netCDF leaves in floats that were never written, unless `_FillValue` names another number.
constexpr double default_float_fill = 9.9692099683868690e+36;

std::optional<double> number_attribute(hid_t dataset, const char* name, const StoredArray& array) {
  if (hdf5::check(H5Aexists(dataset, name)) == 0) return std::nullopt;
  const hdf5::Object attribute = hdf5::own(H5Aopen(dataset, name, H5P_DEFAULT));
  if (H5Sget_simple_extent_npoints(hdf5::own(H5Aget_space(attribute.get())).get()) == 1) {
    double value = 0;
    if (H5Aread(attribute.get(), H5T_NATIVE_DOUBLE, &value) >= 0) return value;
    // Older writers give numbers as text.
    const std::string text = hdf5::read_text_attribute(dataset, name).value_or("");
    if (lower_case(text) == "nan") return Packing::no_mark;
    if (const auto number = parse_finite(text)) return number;
  }
  throw data_fault(array, fmt::format("its attribute {} is not one number", name), "Correct or remove the attribute.");
}

/// A mark may be an attribute of another type than the values that it stands among.
double as_stored_number(double mark, StoredType type) {
  if (type.kind == NumberKind::floating) return type.bytes == 4 ? static_cast<float>(mark) : mark;
  return mark;
}

}  // namespace

void read_netcdf_attributes(hid_t dataset, StoredArray& array) {
  Packing& packing = array.packing;
  packing.scale = number_attribute(dataset, "scale_factor", array).value_or(1);
  packing.offset = number_attribute(dataset, "add_offset", array).value_or(0);
  if (!std::isfinite(packing.scale) || !std::isfinite(packing.offset)) {
    throw data_fault(array, "its scale_factor or add_offset is not finite", "Correct or remove the attribute.");
  }
  std::optional<double> fill = number_attribute(dataset, "_FillValue", array);
  const std::optional<double> missing = number_attribute(dataset, "missing_value", array);
  if (!fill && array.type.kind == NumberKind::floating &&
      H5Aexists_by_name(dataset, "/", "_NCProperties", H5P_DEFAULT) > 0) {
    fill = default_float_fill;
  }
  packing.has_marks = fill || missing;
  packing.fill_value = as_stored_number(fill.value_or(Packing::no_mark), array.type);
  packing.missing_value = as_stored_number(missing.value_or(Packing::no_mark), array.type);

  if (array.type.kind != NumberKind::signed_integer ||
      lower_case(hdf5::read_text_attribute(dataset, "_Unsigned").value_or("")) != "true") {
    return;
  }
  array.type.kind = NumberKind::unsigned_integer;
  for (double* mark : {&packing.fill_value, &packing.missing_value}) {
    if (*mark < 0) *mark += std::ldexp(1.0, 8 * array.type.bytes);
  }
}

}  // namespace hpctrain
