#include "io/hdf5/classic/netcdf_library.hpp"

#include <dlfcn.h>

#include <array>
#include <filesystem>

namespace hpctrain::hdf5::netcdf {
namespace {

void* open_library() {
  const std::filesystem::path built_with = HPCTRAIN_NETCDF_LIBRARY;
  if (built_with.empty()) throw Unavailable("this hpctrain was built without it");
  // The bare name comes first, so that LD_LIBRARY_PATH overrides it as it does the linked libraries.
  for (const std::filesystem::path& name : {built_with.filename(), built_with}) {
    if (void* handle = dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL)) return handle;
  }
  throw Unavailable(dlerror());
}

Library load() {
  void* handle = open_library();
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(handle, name));
    if (function == nullptr) throw Unavailable(dlerror());
  };
  Library loaded{};
  find(loaded.open, "nc__open");
  find(loaded.close, "nc_close");
  find(loaded.inq, "nc_inq");
  find(loaded.inq_dim, "nc_inq_dim");
  find(loaded.inq_var, "nc_inq_var");
  find(loaded.inq_attname, "nc_inq_attname");
  find(loaded.inq_att, "nc_inq_att");
  find(loaded.get_att, "nc_get_att");
  find(loaded.get_vara, "nc_get_vara");
  find(loaded.strerror, "nc_strerror");
  return loaded;
}

}  // namespace

size_t value_bytes(int type) {
  constexpr std::array<size_t, 11> widths{1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8};
  return widths.at(type - 1);
}

const Library& library() {
  static const Library loaded = load();
  return loaded;
}

}  // namespace hpctrain::hdf5::netcdf
