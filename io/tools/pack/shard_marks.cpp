#include "io/tools/pack/shard_marks.hpp"

#include <set>
#include <string>

#include "io/data/conventions/coordinate_values.hpp"
#include "io/hdf5/objects.hpp"
#include "io/tools/named_files.hpp"

namespace hpctrain::tools {
namespace {

constexpr const char* mark_name = "written_by";
constexpr const char* mark_text = "hpctrain pack";

bool has_only_attributes(hid_t object, std::set<std::string> allowed) {
  const auto stop_at_other = [](hid_t, const char* name, const H5A_info_t*, void* names) {
    return static_cast<std::set<std::string>*>(names)->contains(name) ? 0 : 1;
  };
  return hdf5::check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, stop_at_other, &allowed)) == 0;
}

}  // namespace

void mark_as_shard(hid_t file) { hdf5::write_text_attribute(file, mark_name, mark_text); }

bool is_packed_shard(const std::filesystem::path& path) try {
  if (std::filesystem::is_symlink(path) || !is_hdf5_file(path)) return false;
  const hdf5::Lock lock;
  const hdf5::Object file = hdf5::open_read_only(path);
  H5G_info_t root{};
  hdf5::check(H5Gget_info(file.get(), &root));
  if (root.nlinks == 0 || root.nlinks > 2 || !has_only_attributes(file.get(), {mark_name})) return false;
  for (hsize_t number = 0; number < root.nlinks; ++number) {
    const hdf5::Object dataset = hdf5::own(H5Dopen2(file.get(), number == 0 ? "x" : "y", H5P_DEFAULT));
    if (!has_only_attributes(dataset.get(), {"axes", "_FillValue", "DIMENSION_LABELS", data::mixed_times_attribute}))
      return false;
  }
  return hdf5::read_text_attribute(file.get(), mark_name) == mark_text;
} catch (const hdf5::Failure&) {
  return false;
}

}  // namespace hpctrain::tools
