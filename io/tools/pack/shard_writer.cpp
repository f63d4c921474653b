#include "io/tools/pack/shard_writer.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "io/data/conventions/coordinate_values.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::tools {
namespace {

hdf5::Object native_number_type(data::StoredType type) {
  if (type.kind != data::NumberKind::floating) {
    hdf5::Object integer = hdf5::own(H5Tcopy(type.bytes == 1   ? H5T_NATIVE_UINT8
                                             : type.bytes == 2 ? H5T_NATIVE_UINT16
                                             : type.bytes == 4 ? H5T_NATIVE_UINT32
                                                               : H5T_NATIVE_UINT64));
    if (type.kind == data::NumberKind::signed_integer) hdf5::check(H5Tset_sign(integer.get(), H5T_SGN_2));
    return integer;
  }
  hdf5::Object real = hdf5::own(H5Tcopy(type.bytes == 8 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT));
  if (type.bytes == 2) {
    hdf5::check(H5Tset_fields(real.get(), 15, 10, 5, 0, 10));
    hdf5::check(H5Tset_size(real.get(), 2));
    hdf5::check(H5Tset_ebias(real.get(), 15));
  }
  return real;
}

hdf5::Object shard_creation(const SampleLayout& layout, int64_t chunk_rows, int gzip) {
  hdf5::Object creation = hdf5::own(H5Pcreate(H5P_DATASET_CREATE));
  // Without time stamps, packing the same data again gives the same bytes.
  hdf5::check(H5Pset_obj_track_times(creation.get(), false));
  if (chunk_rows == 0) return creation;
  std::vector<hsize_t> chunk(layout.shape.begin(), layout.shape.end());
  chunk.insert(chunk.begin(), chunk_rows);
  hdf5::check(H5Pset_chunk(creation.get(), static_cast<int>(chunk.size()), chunk.data()));
  if (gzip > 0 && layout.type.bytes > 1) hdf5::check(H5Pset_shuffle(creation.get()));
  if (gzip > 0) hdf5::check(H5Pset_deflate(creation.get(), gzip));
  return creation;
}

/// With this mark, data.fill replaces the same values in the shards as in their sources.
void mark_nan_as_missing(hid_t dataset, hid_t type) {
  const hdf5::Lock lock;
  const double mark = std::numeric_limits<double>::quiet_NaN();
  const hdf5::Object attribute =
      hdf5::own(H5Acreate2(dataset, "_FillValue", type, hdf5::make_space({}).get(), H5P_DEFAULT, H5P_DEFAULT));
  hdf5::check(H5Awrite(attribute.get(), H5T_NATIVE_DOUBLE, &mark));
}

}  // namespace

void write_samples(hid_t file, const char* name, SampleSource& source, int64_t rows, const ShardStorage& storage,
                   Progress& progress) {
  const SampleLayout& layout = source.layout();
  std::vector<int64_t> shape = layout.shape;
  shape.insert(shape.begin(), rows);
  const int64_t chunk_rows = std::min(storage.chunk, rows);
  const hdf5::Object space = hdf5::make_space(shape);
  hdf5::Object type;
  hdf5::Object dataset;
  {
    const hdf5::Lock lock;
    type = native_number_type(layout.type);
    dataset = hdf5::own(H5Dcreate2(file, name, type.get(), space.get(), H5P_DEFAULT,
                                   shard_creation(layout, chunk_rows, storage.gzip).get(), H5P_DEFAULT));
  }
  if (layout.axes) hdf5::write_text_attribute(dataset.get(), "axes", *layout.axes);
  if (!layout.dimensions.empty()) data::write_dimensions(dataset.get(), layout.dimensions);
  if (layout.has_mixed_times) hdf5::write_text_attribute(dataset.get(), data::mixed_times_attribute, "true");
  if (layout.marks_missing) mark_nan_as_missing(dataset.get(), type.get());

  // It writes whole chunks, so that none is compressed twice.
  const int64_t unit = std::max<int64_t>(chunk_rows, 1);
  const int64_t block = std::min(std::max<int64_t>(layout.samples_within(storage.block_bytes) / unit, 1) * unit, rows);
  std::vector<std::byte> values(block * layout.sample_bytes());
  for (int64_t first = 0; first < rows; first += block) {
    const int64_t count = std::min(block, rows - first);
    // This is outside the lock, which the source's own threads may need.
    source.read(count, values.data());
    const hdf5::Lock lock;
    const hdf5::Object memory = hdf5::select_slab(space.get(), 0, first, count);
    hdf5::check(H5Dwrite(dataset.get(), type.get(), memory.get(), space.get(), H5P_DEFAULT, values.data()));
    progress.add(count * layout.sample_bytes());
  }
  // Closing writes what HDF5 has buffered.
  const hdf5::Lock lock;
  hdf5::check(H5Dclose(dataset.release()));
}

}  // namespace hpctrain::tools
