#include "io/tools/inspect/dataset_facts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <map>

#include "core/text.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/matlab.hpp"
#include "io/data/conventions/the_well.hpp"
#include "io/data/index/stored_array.hpp"
#include "io/hdf5/classic/image.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::tools {
namespace {

std::string describe_type(hid_t type) {
  const size_t bits = 8 * H5Tget_size(type);
  const auto number = [&](const char* kind) {
    return fmt::format("{}{}{}", kind, bits, bits > 8 && H5Tget_order(type) == H5T_ORDER_BE ? " big-endian" : "");
  };
  switch (hdf5::check(H5Tget_class(type))) {
    case H5T_INTEGER: return number(H5Tget_sign(type) == H5T_SGN_2 ? "int" : "uint");
    case H5T_FLOAT: return number("float");
    case H5T_BITFIELD: return number("bits");
    case H5T_ENUM:
      if (H5Tget_nmembers(type) == 2 && H5Tget_member_index(type, "TRUE") >= 0) return "bool";
      return "enumeration of " + describe_type(hdf5::own(H5Tget_super(type)).get());
    case H5T_STRING: return "text";
    case H5T_COMPOUND: return "compound";
    case H5T_VLEN: return "sequences";
    case H5T_ARRAY: return "arrays";
    case H5T_REFERENCE: return "references";
    default: return "opaque";
  }
}

std::string describe_layout(hid_t dataset, hid_t creation, hid_t space) {
  if (hdf5::in_classic_image(dataset)) return "classic netCDF";
  const H5D_layout_t layout = hdf5::check(H5Pget_layout(creation));
  if (layout == H5D_COMPACT) return "compact";
  if (layout == H5D_VIRTUAL) return "virtual, of " + counted(std::ssize(hdf5::virtual_sources(creation)), "source");
  if (layout != H5D_CHUNKED) {
    return H5Pget_external_count(creation) > 0 ? "stored in " + join(value_files(dataset), ", ") : "contiguous";
  }
  hsize_t chunks = 0;
  hdf5::check(H5Dget_num_chunks(dataset, space, &chunks));
  return counted(static_cast<int64_t>(chunks), "chunk") + " of " + data::shape_text(hdf5::chunk_shape(creation));
}

std::vector<NamedFilter> list_filters(hid_t creation) {
  const std::map<int, std::string> usual_names{{data::Filter::gzip, "gzip"}, {data::Filter::lzf, "lzf"},
                                               {data::Filter::zstd, "zstd"}, {data::Filter::blosc, "blosc"},
                                               {data::Filter::lz4, "lz4"},   {data::Filter::bitshuffle, "bitshuffle"}};
  std::vector<NamedFilter> filters(hdf5::check(H5Pget_nfilters(creation)));
  for (unsigned index = 0; index < filters.size(); ++index) {
    std::array<char, 128> stored{};
    const int id = hdf5::check(
        H5Pget_filter2(creation, index, nullptr, nullptr, nullptr, stored.size() - 1, stored.data(), nullptr));
    // Plugins append a web address to their names.
    const std::string name = stored[0] == 0 ? fmt::format("filter {}", id) : split(stored.data(), ';').front();
    filters[index] = {id, usual_names.contains(id) ? usual_names.at(id) : name};
  }
  return filters;
}

std::vector<std::string> telling_attributes(hid_t dataset) {
  std::vector<std::string> found;
  for (const char* name : {"axes", "units", "scale_factor", "add_offset", "_FillValue", "missing_value", "valid_range",
                           "valid_min", "valid_max"}) {
    std::vector<std::string> values = hdf5::read_texts(dataset, name);
    for (const double number : hdf5::read_numbers(dataset, name)) values.push_back(fmt::format("{:g}", number));
    if (!values.empty()) found.push_back(fmt::format("{} = {}", name, join(values, " ")));
  }
  return found;
}

std::vector<std::string> listed_names(const std::vector<std::string>& pieces) {
  std::string text = join(pieces, " ");
  std::ranges::replace_if(
      text, [](char letter) { return letter == ':' || letter == ','; }, ' ');
  return split(text, ' ');
}

/// CF's and NeXus's attributes list a dataset's coordinates.
std::vector<std::string> named_coordinates(hid_t dataset) {
  std::vector<std::string> names;
  for (const char* attribute : {"coordinates", "bounds", "climatology", "grid_mapping", "axes"}) {
    // ImageJ's `axes` attribute holds letters, not the names of datasets.
    if (attribute == std::string_view("axes") && !hdf5::has_attribute(dataset, "signal")) continue;
    for (std::string& name : listed_names(hdf5::read_texts(dataset, attribute))) names.push_back(std::move(name));
  }
  return names;
}

/// NeXus lists the axes in an attribute of the data's group.
bool is_axis_of_its_group(hid_t dataset) {
  if (!hdf5::parent_has_attribute(dataset, "NX_class")) return false;
  const std::string name = std::filesystem::path(hdf5::path_in_file(dataset)).filename();
  return std::ranges::count(listed_names(hdf5::read_parent_texts(dataset, "axes")), name) > 0 ||
         hdf5::parent_has_attribute(dataset, (name + "_indices").c_str());
}

bool has_coordinate_attributes(hid_t dataset) {
  if (is_axis_of_its_group(dataset)) return true;
  const std::string units = hdf5::read_text_attribute(dataset, "units").value_or("");
  const std::string name = hdf5::read_text_attribute(dataset, "standard_name").value_or("");
  return data::holds_times(dataset) || hdf5::has_attribute(dataset, "axis") || name == "latitude" ||
         name == "longitude" || (units.starts_with("degree") && (units.ends_with("north") || units.ends_with("east")));
}

std::string marked_use(hid_t dataset, size_t rank) {
  if (data::is_dimension_scale(dataset) && rank == 1) return "a dimension";
  return data::is_empty_matlab_array(dataset) ? "an empty MATLAB array"
                                              : data::matlab_other_than_numbers(dataset).value_or("");
}

}  // namespace

DatasetFacts read_dataset_facts(hid_t dataset) {
  constexpr size_t most_sources = 5;
  const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset));
  const hdf5::Object space = hdf5::own(H5Dget_space(dataset));
  DatasetFacts facts{.shape = hdf5::shape_of(space.get()),
                     .type = describe_type(hdf5::own(H5Dget_type(dataset)).get()),
                     .layout = describe_layout(dataset, creation.get(), space.get()),
                     .filters = list_filters(creation.get()),
                     .attributes = telling_attributes(dataset),
                     .coordinates = named_coordinates(dataset),
                     .well_axes = data::axes_in_the_well(dataset, hdf5::shape_of(space.get()).size()),
                     .is_coordinate = has_coordinate_attributes(dataset),
                     .from_matlab = data::is_matlab_array(dataset)};
  facts.other_use = marked_use(dataset, facts.shape.size());
  if (facts.other_use.empty()) {
    for (const data::Dimension& dimension : data::read_dimensions(dataset))
      facts.dimensions.push_back(dimension.name.empty() ? "?" : dimension.name);
  }
  const std::vector<hdf5::VirtualSource> sources = hdf5::virtual_sources(creation.get());
  for (size_t mapping = 0; mapping < std::min(sources.size(), most_sources); ++mapping) {
    facts.sources.push_back(sources[mapping].file + ":" + sources[mapping].dataset);
  }
  if (sources.size() > most_sources) facts.sources.emplace_back("and more");
  return facts;
}

std::map<std::string, double> read_single_numbers(hid_t object) {
  std::vector<std::string> names;
  const auto add = [](hid_t /*object*/, const char* name, const H5A_info_t* /*facts*/, void* list) -> herr_t {
    static_cast<std::vector<std::string>*>(list)->emplace_back(name);
    return 0;
  };
  // Attributes that cannot be listed are no use as targets.
  H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, add, &names);
  std::map<std::string, double> found;
  for (const std::string& name : names) {
    const std::vector<double> numbers = hdf5::read_numbers(object, name.c_str());
    if (numbers.size() == 1 && std::isfinite(numbers[0])) found[name] = numbers[0];
  }
  return found;
}

std::vector<std::string> value_files(hid_t dataset) {
  const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset));
  std::vector<std::string> files;
  for (const hdf5::VirtualSource& source : hdf5::virtual_sources(creation.get())) files.push_back(source.file);
  for (int index = 0; index < H5Pget_external_count(creation.get()); ++index) {
    std::array<char, 4096> name{};
    hdf5::check(H5Pget_external(creation.get(), index, name.size() - 1, name.data(), nullptr, nullptr));
    files.emplace_back(name.data());
  }
  return files;
}

}  // namespace hpctrain::tools
