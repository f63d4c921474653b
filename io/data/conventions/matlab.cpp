#include "io/data/conventions/matlab.hpp"

#include <algorithm>
#include <array>
#include <string_view>

#include "io/hdf5/attributes.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {

bool is_matlab_array(hid_t dataset) { return hdf5::has_attribute(dataset, "MATLAB_class"); }

bool is_empty_matlab_array(hid_t dataset) {
  return std::ranges::any_of(hdf5::read_numbers(dataset, "MATLAB_empty"), [](double flag) { return flag != 0; });
}

std::optional<std::string> matlab_other_than_numbers(hid_t object) {
  constexpr std::array<std::string_view, 11> numeric{"double", "single", "logical", "int8",  "uint8", "int16",
                                                     "uint16", "int32",  "uint32",  "int64", "uint64"};
  if (hdf5::has_attribute(object, "MATLAB_sparse")) return "a sparse MATLAB matrix";
  if (hdf5::parent_has_attribute(object, "MATLAB_sparse")) return "a part of a sparse MATLAB matrix";
  const std::optional<std::string> kind = hdf5::read_text_attribute(object, "MATLAB_class");
  if (!kind || kind == "struct" || is_empty_matlab_array(object)) return std::nullopt;
  if (kind == "char" || kind == "string") return "MATLAB text (" + *kind + ")";
  if (kind == "cell") return "the references of a MATLAB cell array";
  if (std::ranges::find(numeric, *kind) != numeric.end()) return std::nullopt;
  return "a MATLAB object (" + *kind + ")";
}

}  // namespace hpctrain::data
