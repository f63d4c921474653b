#include "io/data/conventions/cf_attributes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <vector>

#include "core/text.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/number_types.hpp"
#include "io/hdf5/attributes.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

/// Returns netCDF's default fill, which marks unwritten values unless `_FillValue` names another number.
double default_fill(StoredType type) {
  const int bits = 8 * type.bytes;
  const int inset = type.bytes == 8 ? 2 : 1;
  if (type.kind == NumberKind::signed_integer) return inset - std::ldexp(1.0, bits - 1);
  return type.kind == NumberKind::unsigned_integer ? std::ldexp(1.0, bits) - inset : 9.9692099683868690e+36;
}

class EncodingReader {
 public:
  EncodingReader(hid_t dataset, const StoredArray& array)
      : dataset_(dataset),
        array_(array),
        basic_(array.conventions == config::Conventions::basic),
        stored_(usual_type(hdf5::own(H5Dget_type(dataset)).get()).value_or(StoredType{})),
        result_{stored_} {}

  Encoding read() {
    result_.made_unsigned = stored_.kind == NumberKind::signed_integer &&
                            lower_case(hdf5::read_text_attribute(dataset_, "_Unsigned").value_or("")) == "true";
    if (result_.made_unsigned) result_.type.kind = NumberKind::unsigned_integer;
    result_.packing.scale = factor("scale_factor", 1);
    result_.packing.offset = factor("add_offset", 0);
    const std::vector<double> fill = numbers("_FillValue");
    for (const double number : fill) mark(number);
    for (const double number : numbers("missing_value")) mark(number);
    if (std::ranges::none_of(fill, [&](double number) { return can_be_stored(number); }) && has_default_fill()) {
      mark(default_fill(stored_));
    }
    if (basic_) return result_;
    read_valid_range();
    read_storage_fill(!fill.empty());
    return result_;
  }

 private:
  Error bad_attribute(const char* name, const char* problem) const {
    return data_fault(array_, fmt::format("its attribute {} is not {}", name, problem),
                      "Correct or remove the attribute.");
  }

  std::vector<double> numbers(const char* name) const {
    std::vector<double> found = hdf5::read_numbers(dataset_, name);
    if (!found.empty() || !hdf5::has_attribute(dataset_, name)) return found;
    // Older writers give numbers as text.
    const std::string text = hdf5::read_text_attribute(dataset_, name).value_or("");
    if (lower_case(text) == "nan") return {std::numeric_limits<double>::quiet_NaN()};
    if (const auto number = parse_finite(text)) return {*number};
    throw bad_attribute(name, "a number");
  }

  double factor(const char* name, double neutral) const {
    const std::vector<double> found = numbers(name);
    if (found.empty()) return neutral;
    if (found.size() > 1 || !std::isfinite(found[0])) throw bad_attribute(name, "one finite number");
    return found[0];
  }

  /// Any 8-bit value may be a real pixel, so those types have no default fill.
  bool has_default_fill() const {
    if (basic_) return stored_.kind == NumberKind::floating && has_netcdf_properties(dataset_);
    return stored_.bytes > 1 && is_netcdf_variable(dataset_);
  }

  /// netCDF4-python ignores an attribute that the type cannot hold, such as a valid range in unpacked units.
  bool can_be_stored(double number) const {
    if (basic_ || stored_.kind == NumberKind::floating) return true;
    const double half = std::ldexp(1.0, 8 * stored_.bytes - 1);
    const double least = stored_.kind == NumberKind::signed_integer ? -half : 0;
    const double greatest = (result_.type.kind == NumberKind::signed_integer ? half : 2 * half) - 1;
    return number == std::floor(number) && number >= least && number <= greatest;
  }

  /// An attribute may have another type than the dataset, so it is rounded to the dataset's type.
  double as_stored_number(double number) const {
    if (result_.made_unsigned && number < 0) return number + std::ldexp(1.0, 8 * stored_.bytes);
    return basic_ && stored_.bytes == 2 ? number : rounded_to(number, stored_);
  }

  void mark(double number) {
    if (can_be_stored(number)) result_.packing.add_mark(as_stored_number(number));
  }

  /// The result is empty unless the attribute holds `count` numbers that can be stored.
  std::vector<double> bounds(const char* name, size_t count) const {
    std::vector<double> found = hdf5::read_numbers(dataset_, name);
    if (found.size() != count) return {};
    for (double& bound : found) {
      if (!can_be_stored(bound)) return {};
      bound = as_stored_number(bound);
    }
    return found;
  }

  void read_valid_range() {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    const std::vector<double> range = bounds("valid_range", 2);
    if (!range.empty()) return result_.packing.add_range(range[0], range[1]);
    for (const double least : bounds("valid_min", 1)) result_.packing.add_range(least, infinity);
    for (const double greatest : bounds("valid_max", 1)) result_.packing.add_range(-infinity, greatest);
  }

  void read_storage_fill(bool has_fill_attribute) {
    const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset_));
    H5D_fill_value_t origin{};
    H5D_fill_time_t time{};
    hdf5::check(H5Pfill_value_defined(creation.get(), &origin));
    hdf5::check(H5Pget_fill_time(creation.get(), &time));
    const bool given = origin == H5D_FILL_VALUE_USER_DEFINED;
    double fill = 0;
    if (origin == H5D_FILL_VALUE_UNDEFINED || H5Pget_fill_value(creation.get(), H5T_NATIVE_DOUBLE, &fill) < 0) return;
    if (given && fill != 0 && stored_.bytes > 1) mark(fill);
    result_.marks_gaps = (given || has_fill_attribute) && time != H5D_FILL_TIME_NEVER &&
                         result_.packing.is_missing(as_stored_number(fill));
  }

  hid_t dataset_;
  const StoredArray& array_;
  bool basic_;
  StoredType stored_;
  Encoding result_;
};

}  // namespace

Encoding read_encoding(hid_t dataset, const StoredArray& array) { return EncodingReader(dataset, array).read(); }

}  // namespace hpctrain::data
