#include <vector>

#include "io/hdf5/classic/classic_file.hpp"
#include "io/hdf5/classic/image.hpp"
#include "io/hdf5/classic/netcdf_library.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {
namespace {

std::vector<std::byte> all_values(const hdf5::ClassicFile& file, size_t file_bytes) {
  std::vector<std::byte> values;
  for (const hdf5::ClassicFile::Variable& variable : file.variables()) {
    size_t bytes = hdf5::netcdf::value_bytes(variable.type);
    for (const int64_t size : variable.shape) bytes *= size;
    require(bytes <= file_bytes, "a variable fits in its file");
    if (bytes == 0) continue;
    values.resize(values.size() + bytes);
    file.read(variable, std::vector<int64_t>(variable.shape.size()), variable.shape, &values[values.size() - bytes]);
  }
  return values;
}

}  // namespace

// An input is a classic netCDF file.
bool accepts(std::string_view bytes) {
  const MemoryFile file(bytes);
  if (!passes(ExitCode::failure, [&] { hdf5::open_classic_image(file.path()); })) return false;
  const MemoryFile longer(std::string(bytes) + std::string(64, '\x55'));
  require(all_values(hdf5::ClassicFile(file.path()), bytes.size()) ==
              all_values(hdf5::ClassicFile(longer.path()), bytes.size()),
          "no value comes from beyond the end of the file");
  return true;
}

}  // namespace hpctrain::fuzz
