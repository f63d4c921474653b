#include "io/hdf5/library.hpp"

#include <string>
#include <string_view>

namespace hpctrain::hdf5 {
namespace {

std::recursive_mutex& library_mutex() {
  // HDF5's exit handler crashes on a file that could not be closed, as on a full disk, and takes no lock of ours.
  [[maybe_unused]] static const herr_t no_exit_handler = H5dont_atexit();
  static std::recursive_mutex mutex;
  return mutex;
}

herr_t keep_first_description(unsigned /*depth*/, const H5E_error2_t* entry, void* text) {
  std::string& description = *static_cast<std::string*>(text);
  // Looking for plugins leaves entries of its own beneath the real cause.
  if (description.empty() && entry->desc != nullptr && entry->maj_num != H5E_PLUGIN) description = entry->desc;
  return 0;
}

/// A failed system call is described over several lines, with addresses and times; only errno's text helps.
std::string without_system_details(const std::string& description) {
  constexpr std::string_view marker = "error message = '";
  const size_t found = description.find(marker);
  if (found == std::string::npos) return description;
  const size_t start = found + marker.size();
  return description.substr(start, description.find("',", start) - start);
}

}  // namespace

Lock::Lock() : guard_(library_mutex()) {
  // Thread-safe builds keep this setting for each thread.
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

void release(hid_t id) {
  const Lock lock;
  H5Idec_ref(id);
}

void throw_failure() {
  std::string description;
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first_description, &description);
  H5Eclear2(H5E_DEFAULT);
  throw Failure(description.empty() ? "HDF5 gave no reason" : without_system_details(description));
}

}  // namespace hpctrain::hdf5
