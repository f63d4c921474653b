#include "io/tools/shard_marks.hpp"

#include <set>
#include <string>
#include <vector>

#include "io/hdf5/objects.hpp"
#include "io/tools/named_files.hpp"

namespace hpctrain {
namespace {

constexpr const char* mark_name = "written_by";
constexpr const char* mark_text = "hpctrain pack";

bool has_only_attributes(hid_t object, std::set<std::string> allowed) {
  const auto stop_at_other = [](hid_t, const char* name, const H5A_info_t*, void* names) {
    return static_cast<std::set<std::string>*>(names)->contains(name) ? 0 : 1;
  };
  return hdf5::check(H5Aiterate2(object, H5_INDEX_NAME, H5_ITER_NATIVE, nullptr, stop_at_other, &allowed)) == 0;
}

/// N is first in them, and their chunks hold whole samples.
bool is_stored_as_pack_does(hid_t dataset) {
  const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset));
  const std::vector<int64_t> shape = hdf5::shape_of(hdf5::own(H5Dget_space(dataset)).get());
  std::vector<int64_t> chunk = hdf5::chunk_shape(creation.get());
  if (!chunk.empty()) chunk[0] = shape[0];
  // Targets of one number a sample always have their axis named.
  const std::string axes = hdf5::read_text_attribute(dataset, "axes").value_or(shape.size() > 1 ? "N" : "");
  return !shape.empty() && (H5Pget_layout(creation.get()) == H5D_CONTIGUOUS || chunk == shape) &&
         axes.starts_with('N') && has_only_attributes(dataset, {"axes", "_FillValue", "DIMENSION_LABELS"});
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
  bool has_axes = false;
  for (hsize_t number = 0; number < root.nlinks; ++number) {
    const hdf5::Object dataset = hdf5::own(H5Dopen2(file.get(), number == 0 ? "x" : "y", H5P_DEFAULT));
    if (!is_stored_as_pack_does(dataset.get())) return false;
    has_axes |= hdf5::has_attribute(dataset.get(), "axes");
  }
  return has_axes || hdf5::read_text_attribute(file.get(), mark_name) == mark_text;
} catch (const hdf5::Failure&) {
  return false;
}

}  // namespace hpctrain
