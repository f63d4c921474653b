#include "io/hdf5/classic/classic_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <array>
#include <system_error>

#include "io/hdf5/classic/header_check.hpp"
#include "io/hdf5/classic/netcdf_library.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::hdf5 {
namespace {

using NameBuffer = std::array<char, netcdf::longest_name + 1>;

void check_status(int status) {
  if (status != 0) throw Failure(fmt::format("libnetcdf cannot read it ({})", netcdf::library().strerror(status)));
}

}  // namespace

ClassicFile::ClassicFile(const std::string& path) try : file_(path, O_RDONLY), checked_bytes_(file_.size()) {
  check_classic_header(file_);
  // libnetcdf takes some names for URLs and rewrites others. This one is always local, and is the file just checked.
  const std::string local = fmt::format("/proc/self/fd/{}", file_.descriptor());
  // By default its buffer follows the file system's block size, which on Lustre and GPFS is megabytes.
  size_t buffer_bytes = 8 << 10;
  const Lock lock;
  id_ = Handle<int, close>::make(
      [&](int* id) { check_status(netcdf::library().open(local.c_str(), 0, &buffer_bytes, id)); });
  read_header();
} catch (const std::system_error& fault) {
  throw Failure(fault.code().message());
} catch (const netcdf::Unavailable& fault) {
  throw Error(ExitCode::bad_data, fmt::format("{} is classic netCDF, which needs libnetcdf: {}", path, fault.what()),
              "Install libnetcdf and build hpctrain again, or convert the file with `nccopy -k netCDF-4`.");
}

void ClassicFile::close(int id) {
  const Lock lock;
  netcdf::library().close(id);
}

void ClassicFile::read_header() {
  const netcdf::Library& library = netcdf::library();
  int dimensions = 0;
  int variables = 0;
  check_status(library.inq(id_.get(), &dimensions, &variables, &global_attributes_, nullptr));
  NameBuffer name{};
  for (int number = 0; number < dimensions; ++number) {
    size_t length = 0;
    check_status(library.inq_dim(id_.get(), number, name.data(), &length));
    dimensions_.push_back({name.data(), static_cast<int64_t>(length)});
  }
  for (int number = 0; number < variables; ++number) {
    Variable& variable = variables_.emplace_back(Variable{number});
    int rank = 0;
    check_status(library.inq_var(id_.get(), number, name.data(), &variable.type, &rank, nullptr, &variable.attributes));
    variable.name = name.data();
    variable.dimensions.resize(rank);
    check_status(library.inq_var(id_.get(), number, nullptr, nullptr, nullptr, variable.dimensions.data(), nullptr));
    for (const int dimension : variable.dimensions) variable.shape.push_back(dimensions_.at(dimension).length);
  }
}

uint64_t ClassicFile::bytes() const try { return file_.size(); } catch (const std::system_error& fault) {
  throw Failure(fault.code().message());
}

std::vector<ClassicFile::Attribute> ClassicFile::attributes(const Variable& variable) const {
  return read_attributes(variable.number, variable.attributes);
}

std::vector<ClassicFile::Attribute> ClassicFile::global_attributes() const {
  return read_attributes(netcdf::global_attributes, global_attributes_);
}

std::vector<ClassicFile::Attribute> ClassicFile::read_attributes(int variable, int count) const {
  const Lock lock;
  const netcdf::Library& library = netcdf::library();
  std::vector<Attribute> found;
  NameBuffer name{};
  for (int number = 0; number < count; ++number) {
    check_status(library.inq_attname(id_.get(), variable, number, name.data()));
    Attribute attribute{name.data()};
    size_t length = 0;
    // libnetcdf cannot look up a name that is not normalised UTF-8. No convention has such a name.
    if (library.inq_att(id_.get(), variable, name.data(), &attribute.type, &length) != 0) continue;
    attribute.count = static_cast<int64_t>(length);
    attribute.values.resize(length * netcdf::value_bytes(attribute.type));
    if (length > 0) check_status(library.get_att(id_.get(), variable, name.data(), attribute.values.data()));
    found.push_back(std::move(attribute));
  }
  return found;
}

void ClassicFile::read(const Variable& variable, const std::vector<int64_t>& corner, const std::vector<int64_t>& sizes,
                       std::byte* values) const {
  const std::vector<size_t> start(corner.begin(), corner.end());
  const std::vector<size_t> count(sizes.begin(), sizes.end());
  const Lock lock;
  check_status(netcdf::library().get_vara(id_.get(), variable.number, start.data(), count.data(), values));
}

}  // namespace hpctrain::hdf5
