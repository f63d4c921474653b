#include "io/data/conventions/axes_attribute.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "core/text.hpp"
#include "io/hdf5/attributes.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

/// In NeXus, `axes` lists the sibling datasets that hold the coordinates, and those may be called h, w or d.
bool names_coordinates(hid_t dataset, const std::vector<std::string>& names) {
  if (hdf5::has_attribute(dataset, "signal") || hdf5::parent_has_attribute(dataset, "NX_class")) return true;
  const std::filesystem::path group = std::filesystem::path(hdf5::path_in_file(dataset)).parent_path();
  return std::ranges::all_of(names, [&](const std::string& name) {
    return name != "n" && H5Lexists(dataset, (group / name).c_str(), H5P_DEFAULT) > 0;
  });
}

}  // namespace

std::string read_axes_attribute(hid_t dataset, const StoredArray& array) {
  const std::vector<std::string> pieces = hdf5::read_texts(dataset, "axes");
  std::string text = join(pieces, "");
  if (text.empty() || lower_case(text).find_first_not_of("ncdhw, ") != std::string::npos) return "";
  if (array.conventions == config::Conventions::basic || text.find_first_of("ncdhw") == std::string::npos) return text;
  std::string listed = join(pieces, ",");
  std::ranges::replace(listed, ' ', ',');
  std::vector<std::string> names = split(listed, ',');
  std::erase(names, "");
  const size_t letters = join(names, "").size();
  const auto long_axes = std::ranges::count_if(array.shape, [](int64_t size) { return size != 1; });
  const bool are_words = names.size() > 1 && letters > names.size();
  const bool fit = letters <= array.shape.size() && letters >= static_cast<size_t>(long_axes);
  return are_words || !fit || names_coordinates(dataset, names) ? "" : text;
}

}  // namespace hpctrain::data
