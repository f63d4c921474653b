#include "io/data/storage/classic_reader.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "io/data/conventions/dimensions.hpp"
#include "io/hdf5/classic/netcdf_library.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::data {

ClassicReader::Slot ClassicReader::open_slot(size_t number, const StoredArray& array) {
  hdf5::ClassicFile file(array.path_to_open());
  // HDF5 takes "/x" and "./x" for "x".
  const std::string name = std::filesystem::path(variable_path(array.dataset)).lexically_normal().relative_path();
  const auto found = std::ranges::find(file.variables(), name, &hdf5::ClassicFile::Variable::name);
  if (found == file.variables().end() || found->shape != array.shape ||
      hdf5::netcdf::value_bytes(found->type) != array.type.bytes) {
    throw Error(ExitCode::bad_data, "the dataset was changed after the job started");
  }
  hdf5::ClassicFile::Variable variable = *found;
  return {number, std::move(file), std::move(variable)};
}

void ClassicReader::read(size_t number, const StoredArray& array, const Box& box, std::byte* values) {
  const hdf5::Lock lock;
  std::optional<Slot>& slot = slots_[number % slots_.size()];
  if (!slot || slot->number != number) slot = open_slot(number, array);
  slot->file.read(slot->variable, box.corner, box.sizes, values);
  check_unchanged(array, slot->file.bytes());
}

}  // namespace hpctrain::data
