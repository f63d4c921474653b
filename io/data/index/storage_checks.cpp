#include "io/data/index/storage_checks.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <set>

#include "core/shape.hpp"
#include "core/text.hpp"
#include "io/data/conventions/cf_attributes.hpp"
#include "io/data/conventions/newer_format.hpp"
#include "io/hdf5/classic/image.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

using Coordinates = std::array<hsize_t, H5S_MAX_RANK>;

/// A walk from a dataset through its sources, and theirs.
struct SourceWalk {
  StoredArray& array;
  std::set<std::string> files;
  int depth = 0;
};

/// Gives the coordinates of a value that was never written and would not be read as missing, if there is one.
std::vector<int64_t> check_storage_within(hid_t dataset, SourceWalk& walk);

std::vector<int64_t> origin_of(const std::vector<int64_t>& shape) {
  return std::vector<int64_t>(std::max<size_t>(shape.size(), 1));
}

std::vector<Filter> filters_of(hid_t creation) {
  std::vector<Filter> filters(hdf5::check(H5Pget_nfilters(creation)));
  for (unsigned index = 0; index < filters.size(); ++index) {
    size_t count = filters[index].values.size();
    filters[index].id = hdf5::check(
        H5Pget_filter2(creation, index, nullptr, &count, filters[index].values.data(), 0, nullptr, nullptr));
  }
  return filters;
}

void check_filters(hid_t creation, const StoredArray& array) {
  for (int index = 0; index < hdf5::check(H5Pget_nfilters(creation)); ++index) {
    std::array<char, 128> stored_name{};
    const H5Z_filter_t filter = hdf5::check(H5Pget_filter2(creation, index, nullptr, nullptr, nullptr,
                                                           stored_name.size() - 1, stored_name.data(), nullptr));
    if (can_decode(std::array{Filter{filter}}) || H5Zfilter_avail(filter) > 0) continue;
    // Plugins append a web address to their names.
    const std::string_view name = stored_name.data();
    throw data_fault(
        array, fmt::format("it needs filter {} ({}), which this HDF5 lacks", filter, name.substr(0, name.find(';'))),
        "Install the filter's plugin and set HDF5_PLUGIN_PATH to its folder, or write the file with gzip or without "
        "compression.");
  }
}

/// Records the chunk shape, which is the unit of decoding: the dataset's own, or that of its first chunked source.
void note_chunks(hid_t dataset, hid_t creation, const std::vector<int64_t>& chunk, StoredArray& array) {
  auto bytes = static_cast<double>(H5Tget_size(hdf5::own(H5Dget_type(dataset)).get()));
  for (const int64_t size : chunk) bytes *= static_cast<double>(size);
  if (bytes < 1 || bytes > 0x1p31) {
    throw data_fault(array, "its chunks have the shape " + shape_text(chunk),
                     "A chunk may take up to 2 GiB. Write the file with smaller ones.");
  }
  if (!array.chunk.empty() || chunk.size() != array.shape.size()) return;
  array.chunk = chunk;
  array.filters = filters_of(creation);
}

std::vector<int64_t> first_missing_chunk(hid_t dataset, hid_t space, const std::vector<int64_t>& chunk) {
  const std::vector<int64_t> shape = hdf5::shape_of(space);
  hsize_t wanted = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) wanted *= ceil_div(shape[axis], chunk[axis]);
  hsize_t written = 0;
  hdf5::check(H5Dget_num_chunks(dataset, space, &written));
  if (written >= wanted) return {};
  Coordinates corner{};
  hsize_t bytes = 0;
  for (hsize_t seen = 0; seen < written && H5Dget_chunk_storage_size(dataset, corner.data(), &bytes) >= 0 && bytes > 0;
       ++seen) {
    for (size_t axis = shape.size(); axis-- > 0;) {
      corner[axis] += chunk[axis];
      if (corner[axis] < static_cast<hsize_t>(shape[axis])) break;
      corner[axis] = 0;
    }
  }
  return {corner.begin(), corner.begin() + shape.size()};
}

void check_external_files(hid_t dataset, hid_t creation, uint64_t bytes, SourceWalk& walk) {
  const hdf5::Object access = hdf5::own(H5Dget_access_plist(dataset));
  const std::filesystem::path folder =
      hdf5::fetch_text([&](char* text, size_t size) { return H5Pget_efile_prefix(access.get(), text, size); });
  for (int index = 0; index < H5Pget_external_count(creation) && bytes > 0; ++index) {
    std::array<char, 4096> name{};
    off_t offset = 0;
    hsize_t size = 0;
    hdf5::check(H5Pget_external(creation, index, name.size() - 1, name.data(), &offset, &size));
    const uint64_t used = std::min<uint64_t>(size, bytes);
    std::error_code error;
    if (std::filesystem::file_size(folder / name.data(), error) < offset + used || error) {
      throw data_fault(walk.array, fmt::format("its external file {} is missing or truncated", name.data()),
                       "Restore it. HDF5 looks in the working folder, or in the one that HDF5_EXTFILE_PREFIX names.");
    }
    walk.files.insert(folder / name.data());
    bytes -= used;
  }
}

bool source_covers(hid_t source_space, hid_t selection, hssize_t elements) {
  if (H5Sget_select_type(selection) == H5S_SEL_ALL) return H5Sget_simple_extent_npoints(source_space) == elements;
  const std::vector<int64_t> shape = hdf5::shape_of(source_space);
  Coordinates first{};
  Coordinates last{};
  hdf5::check(H5Sget_select_bounds(selection, first.data(), last.data()));
  return shape.size() == hdf5::shape_of(selection).size() &&
         std::equal(shape.begin(), shape.end(), last.begin(), [](hsize_t size, hsize_t end) { return end < size; });
}

void check_source(hid_t dataset, const hdf5::VirtualSource& named, hid_t creation, size_t mapping, hssize_t elements,
                  SourceWalk& walk) {
  try {
    constexpr int deepest = 8;
    if (++walk.depth == deepest) throw hdf5::Failure("the sources form a loop");
    const std::string path = find_source_file(named.file, hdf5::file_name(dataset));
    walk.files.insert(path);
    const hdf5::Object file = hdf5::open_read_only(path);
    if (hdf5::in_classic_image(file.get())) throw hdf5::Failure("it is classic netCDF, which HDF5 cannot map");
    const hdf5::Object source = hdf5::own(H5Dopen2(file.get(), named.dataset.c_str(), H5P_DEFAULT));
    walk.files.insert(hdf5::file_name(source.get()));
    const hdf5::Object selection = hdf5::own(H5Pget_virtual_srcspace(creation, mapping));
    if (!source_covers(hdf5::own(H5Dget_space(source.get())).get(), selection.get(), elements)) {
      throw hdf5::Failure("its shape is not the one that was mapped");
    }
    if (!check_storage_within(source.get(), walk).empty()) throw hdf5::Failure("it was not all written");
    --walk.depth;
  } catch (const hdf5::Failure& failure) {
    const std::string source = fmt::format("its source {}, dataset {}", named.file, named.dataset);
    throw newer_format_fault(place_of(walk.array) + ": " + source, failure)
        .value_or(data_fault(walk.array, source + ": " + failure.what(),
                             "Restore the source of this virtual dataset, or make the virtual dataset again."));
  }
}

/// Checks each source, and returns the coordinates of a value that none of them covers.
std::vector<int64_t> check_mappings(hid_t dataset, hid_t creation, const std::vector<int64_t>& shape,
                                    SourceWalk& walk) {
  const hdf5::Object uncovered = hdf5::make_space(shape);
  if (!shape.empty()) hdf5::select_slab(uncovered.get(), 0, 0, shape[0]);
  const std::vector<hdf5::VirtualSource> sources = hdf5::virtual_sources(creation);
  for (size_t mapping = 0; mapping < sources.size(); ++mapping) {
    const hdf5::Object covered = hdf5::own(H5Pget_virtual_vspace(creation, mapping));
    const hssize_t elements = H5Sget_select_npoints(covered.get());
    if (elements < 0) {
      throw data_fault(walk.array,
                       "it is a virtual dataset that grows with its sources, so a missing one would not show",
                       "Name the source files themselves, or map them with fixed sizes.");
    }
    if (elements == 0) continue;
    check_source(dataset, sources[mapping], creation, mapping, elements, walk);
    if (H5Sget_select_type(covered.get()) == H5S_SEL_ALL) {
      hdf5::check(H5Sselect_none(uncovered.get()));
    } else if (H5Sget_select_npoints(uncovered.get()) > 0) {
      hdf5::check(H5Smodify_select(uncovered.get(), H5S_SELECT_NOTB, covered.get()));
    }
  }
  if (H5Sget_select_npoints(uncovered.get()) == 0) return {};
  Coordinates first{};
  Coordinates last{};
  hdf5::check(H5Sget_select_bounds(uncovered.get(), first.data(), last.data()));
  return {first.begin(), first.begin() + origin_of(shape).size()};
}

std::vector<int64_t> first_unwritten(hid_t dataset, SourceWalk& walk) {
  const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset));
  const hdf5::Object space = hdf5::own(H5Dget_space(dataset));
  const std::vector<int64_t> shape = hdf5::shape_of(space.get());
  const H5D_layout_t layout = hdf5::check(H5Pget_layout(creation.get()));
  if (layout == H5D_VIRTUAL || H5Pget_external_count(creation.get()) > 0) walk.array.self_contained = false;
  if (layout == H5D_VIRTUAL) return check_mappings(dataset, creation.get(), shape, walk);
  if (layout == H5D_CHUNKED) {
    check_filters(creation.get(), walk.array);
    const std::vector<int64_t> chunk = hdf5::chunk_shape(creation.get());
    if (chunk.size() != shape.size()) throw hdf5::Failure("its chunks do not fit its shape");
    note_chunks(dataset, creation.get(), chunk, walk.array);
    return first_missing_chunk(dataset, space.get(), chunk);
  }
  if (H5Pget_external_count(creation.get()) > 0) {
    const size_t element_bytes = H5Tget_size(hdf5::own(H5Dget_type(dataset)).get());
    check_external_files(dataset, creation.get(), product(shape) * element_bytes, walk);
    return {};
  }
  return H5Dget_storage_size(dataset) == 0 ? origin_of(shape) : std::vector<int64_t>{};
}

std::vector<int64_t> check_storage_within(hid_t dataset, SourceWalk& walk) {
  std::vector<int64_t> unwritten = first_unwritten(dataset, walk);
  if (unwritten.empty() || !read_encoding(dataset, walk.array).marks_gaps) return unwritten;
  walk.array.has_gaps = true;
  return {};
}

}  // namespace

std::string find_source_file(const std::filesystem::path& name, const std::filesystem::path& virtual_file) {
  if (name == ".") return virtual_file;
  std::error_code ignored;
  if (name.is_absolute() && std::filesystem::exists(name, ignored)) return name;
  const char* prefixes = std::getenv("HDF5_VDS_PREFIX");
  std::vector<std::string> folders = split(prefixes == nullptr ? "" : prefixes, ':');
  constexpr std::string_view origin = "${ORIGIN}";
  for (std::string& folder : folders) {
    if (folder.starts_with(origin)) folder.replace(0, origin.size(), virtual_file.parent_path());
  }
  folders.insert(folders.end(),
                 {virtual_file.parent_path(), ".", std::filesystem::canonical(virtual_file, ignored).parent_path()});
  for (const std::string& folder : folders) {
    const std::filesystem::path candidate = folder / (name.is_absolute() ? name.filename() : name);
    if (std::filesystem::exists(candidate, ignored)) return candidate;
  }
  throw hdf5::Failure("the file is missing");
}

void check_storage(hid_t dataset, StoredArray& array) {
  SourceWalk walk{array};
  array.unwritten = check_storage_within(dataset, walk);
  if (!array.linked_file.empty()) walk.files.insert(array.linked_file);
  for (const std::string& file : walk.files) array.sources.push_back({file, stamp_of(file)});
}

}  // namespace hpctrain::data
