#include "io/data/conventions/newer_format.hpp"

#include <fmt/core.h>

#include <string_view>

namespace hpctrain::data {

std::optional<Error> newer_format_fault(const std::string& place, const hdf5::Failure& failure) {
  const std::string_view reason = failure.what();
  const auto says = [&](std::string_view words) { return reason.find(words) != std::string_view::npos; };
  // Each part of a header has a version of its own. A header that is overwritten fails before its parts are read.
  if (!says("bad version number for") && !says("bad superblock version")) return std::nullopt;
  const hdf5::Lock lock;
  unsigned major = 0;
  unsigned minor = 0;
  unsigned release = 0;
  H5get_libversion(&major, &minor, &release);
  return Error(ExitCode::bad_data,
               fmt::format("{}: it is in a newer format than the linked HDF5 {}.{}.{} can read ({})", place, major,
                           minor, release, reason),
               "Build hpctrain with the HDF5 that wrote the file or a later one, as environment.yml does. Or write the "
               "file again in an older format: in h5py, without libver=\"latest\".");
}

}  // namespace hpctrain::data
