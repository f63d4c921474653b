#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/hdf5/attributes.hpp"
#include "io/hdf5/library.hpp"

// Each of these takes the Lock itself, and throws Failure.

namespace hpctrain::hdf5 {

/// Files are never locked, since many cluster file systems refuse it. A classic netCDF file gives its image in memory:
/// see classic/image.hpp.
Object open_read_only(const std::string& path);
/// Replaces any file of that name.
Object create_file(const std::string& path);
/// Closes a file that was written, and reports what its destructor would drop. Its objects must be closed already.
void close_file(Object file);

/// Makes a creation property list of the class `kind` that records no times, so that the same contents always give the
/// same file.
Object creation_list(hid_t kind);

/// The present size of an open file on its storage.
uint64_t size_on_storage(hid_t file);
/// The name of the file that holds `object`, which an external link may have led to.
std::string file_name(hid_t object);
std::string path_in_file(hid_t object);
/// The paths of a file's first `limit` datasets.
std::vector<std::string> list_datasets(hid_t file, size_t limit);

/// A scalar has no sizes, and a null dataspace the one size 0.
std::vector<int64_t> shape_of(hid_t space);
Object make_space(const std::vector<int64_t>& shape);
/// Selects `count` indices from `first` along `axis`, and all of the other axes.
/// Gives a dataspace of the selection's shape, for the memory's side of a transfer.
Object select_slab(hid_t space, int axis, int64_t first, int64_t count);

/// Reads the chunk shape from a dataset's creation properties. It is empty unless the dataset is chunked.
std::vector<int64_t> chunk_shape(hid_t creation);

struct VirtualSource {
  std::string file;
  std::string dataset;
};
/// Reads the sources of a virtual dataset's mappings, in order, from its creation properties. Other datasets have none.
std::vector<VirtualSource> virtual_sources(hid_t creation);

}  // namespace hpctrain::hdf5
