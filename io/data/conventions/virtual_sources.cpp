#include "io/data/conventions/virtual_sources.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "io/data/conventions/axis_order.hpp"
#include "io/data/conventions/cf_attributes.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/matlab.hpp"
#include "io/data/index/storage_checks.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

Error unusable_source(const StoredArray& array, const StoredArray& source, const std::string& problem) {
  return data_fault(array, fmt::format("its source {} {}", place_of(source), problem),
                    "Name the source files themselves instead of the virtual dataset.");
}

struct Source {
  StoredArray array;
  bool made_unsigned = false;
};

Source describe_source(hid_t dataset, const hdf5::VirtualSource& named, const StoredArray& array) {
  StoredArray source{.file = find_source_file(named.file, hdf5::file_name(dataset)), .dataset = named.dataset};
  const hdf5::Object file = hdf5::open_read_only(source.file);
  const hdf5::Object object = hdf5::own(H5Dopen2(file.get(), named.dataset.c_str(), H5P_DEFAULT));
  if (const auto held = matlab_other_than_numbers(object.get())) throw unusable_source(array, source, "holds " + *held);
  const Encoding encoding = read_encoding(object.get(), source);
  source.shape = hdf5::shape_of(hdf5::own(H5Dget_space(object.get())).get());
  source.type = encoding.type;
  source.packing = encoding.packing;
  source.dimensions = read_dimensions(object.get());
  source.from_matlab = is_matlab_array(object.get());
  follow_virtual_sources(object.get(), source);
  if (!source.source_packings.empty()) {
    throw unusable_source(array, source, "is virtual too, with sources that are packed differently");
  }
  return {source, encoding.made_unsigned || source.type != encoding.type};
}

/// Combines the source's packing with the virtual dataset's missing values. Attributes that were copied apply once.
Packing combined_packing(const StoredArray& array, const StoredArray& source) {
  Packing packing = array.packing;
  const Packing& theirs = source.packing;
  if (!theirs.applies()) return packing;
  const bool is_float = array.type.kind == NumberKind::floating;
  if (!is_float && !holds(array.type, source.type)) {
    throw unusable_source(array, source,
                          fmt::format("has packed or missing values as {}, which {} cannot hold",
                                      type_name(source.type), type_name(array.type)));
  }
  if (theirs.is_scaled()) {
    const auto differ = [](double one, double other) { return static_cast<float>(one) != static_cast<float>(other); };
    if (packing.is_scaled() && (differ(packing.scale, theirs.scale) || differ(packing.offset, theirs.offset))) {
      throw unusable_source(array, source, "has another scale_factor or add_offset than the virtual dataset");
    }
    packing.scale = theirs.scale;
    packing.offset = theirs.offset;
  }
  packing.has_marks |= theirs.has_marks;
  for (const double mark : theirs.marks) packing.add_mark(rounded_to(mark, array.type));
  packing.add_range(rounded_to(theirs.valid_min, array.type), rounded_to(theirs.valid_max, array.type));
  return packing;
}

/// Returns nothing if the selection is not one regular hyperslab.
std::optional<std::vector<SlabAxis>> slab_of(hid_t selection, const std::vector<int64_t>& shape) {
  std::vector<SlabAxis> slab(shape.size());
  if (H5Sget_select_type(selection) == H5S_SEL_ALL) {
    for (size_t axis = 0; axis < shape.size(); ++axis) slab[axis].end = shape[axis];
    return slab;
  }
  if (H5Sis_regular_hyperslab(selection) <= 0) return std::nullopt;
  std::array<std::array<hsize_t, H5S_MAX_RANK>, 4> found{};
  auto& [start, stride, count, block] = found;
  hdf5::check(H5Sget_regular_hyperslab(selection, start.data(), stride.data(), count.data(), block.data()));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const hsize_t end = start[axis] + (count[axis] - 1) * stride[axis] + block[axis];
    slab[axis] = {static_cast<int64_t>(start[axis]), static_cast<int64_t>(end), static_cast<int64_t>(stride[axis]),
                  static_cast<int64_t>(block[axis])};
  }
  return slab;
}

/// The mappings of one virtual dataset that fill any of it.
struct SourceMapping {
  const Source* source;
  hdf5::Object selection;
};

void take_sign(const std::vector<SourceMapping>& mappings, StoredArray& array) {
  const auto needs_sign = [&](const SourceMapping& mapping) { return mapping.source->made_unsigned; };
  const auto found = std::ranges::find_if(mappings, needs_sign);
  if (found == mappings.end()) return;
  // HDF5 would convert `_Unsigned` values as signed ones, so they are right only if the bits are copied unchanged.
  const auto is_copied = [&](const SourceMapping& mapping) {
    return needs_sign(mapping) && mapping.source->array.type.bytes == array.type.bytes;
  };
  if (!std::ranges::all_of(mappings, is_copied) || array.type.kind == NumberKind::floating) {
    throw unusable_source(array, found->source->array, "is _Unsigned, unlike the type or the other sources");
  }
  if (array.type.kind == NumberKind::unsigned_integer) return;
  array.type.kind = NumberKind::unsigned_integer;
  for (double& mark : array.packing.marks) mark += mark < 0 ? std::ldexp(1.0, 8 * array.type.bytes) : 0;
}

void take_packing(const std::vector<SourceMapping>& mappings, StoredArray& array) {
  std::vector<SourcePacking> parts;
  parts.reserve(mappings.size());
  for (const SourceMapping& mapping : mappings) parts.push_back({{}, combined_packing(array, mapping.source->array)});
  if (std::ranges::all_of(parts, [&](const SourcePacking& part) { return part.packing == parts[0].packing; })) {
    array.packing = parts[0].packing;
    return;
  }
  for (size_t number = 0; number < parts.size(); ++number) {
    const auto slab = slab_of(mappings[number].selection.get(), array.shape);
    if (!slab) {
      throw unusable_source(array, mappings[number].source->array,
                            "is packed unlike the others, and mapped to an irregular selection");
    }
    parts[number].slab = *slab;
    array.packing.has_marks |= parts[number].packing.has_marks;
  }
  array.source_packings = std::move(parts);
}

/// A mapping cannot transpose, so sources of the array's rank have its order of axes.
void take_axes(const std::vector<SourceMapping>& mappings, StoredArray& array) {
  const StoredArray& first = mappings.front().source->array;
  for (const SourceMapping& mapping : mappings) {
    const StoredArray& source = mapping.source->array;
    if (source.shape.size() != first.shape.size()) return;
    if (!std::ranges::is_sorted(match_axes(source, first))) {
      throw unusable_source(array, source, "has its dimensions in another order than " + first.file);
    }
  }
  if (first.shape.size() != array.shape.size()) return;
  if (array.dimensions.empty()) array.dimensions = first.dimensions;
  array.from_matlab |= first.from_matlab;
}

}  // namespace

void follow_virtual_sources(hid_t dataset, StoredArray& array) {
  const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset));
  const std::vector<hdf5::VirtualSource> named = hdf5::virtual_sources(creation.get());
  std::map<std::pair<std::string, std::string>, Source> sources;
  std::vector<SourceMapping> mappings;
  for (size_t number = 0; number < named.size(); ++number) {
    hdf5::Object selection = hdf5::own(H5Pget_virtual_vspace(creation.get(), number));
    if (H5Sget_select_npoints(selection.get()) <= 0) continue;
    const auto [entry, is_new] = sources.try_emplace({named[number].file, named[number].dataset});
    if (is_new) entry->second = describe_source(dataset, named[number], array);
    mappings.push_back({&entry->second, std::move(selection)});
  }
  if (mappings.empty()) return;
  const bool signed_bits = H5Tget_sign(hdf5::own(H5Dget_type(dataset)).get()) == H5T_SGN_2;
  if (const Source& first = *mappings.front().source; first.made_unsigned && !signed_bits) {
    throw unusable_source(array, first.array, "is _Unsigned, but HDF5 converts its numbers as signed ones");
  }
  take_sign(mappings, array);
  take_packing(mappings, array);
  take_axes(mappings, array);
}

}  // namespace hpctrain::data
