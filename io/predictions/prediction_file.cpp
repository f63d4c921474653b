#include "io/predictions/prediction_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

#include "core/text.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain {
namespace {

namespace fs = std::filesystem;

// So that no one sync takes long enough to look like a hang.
constexpr uint64_t bytes_between_syncs = uint64_t{512} << 20;

// As statfs(2) names Lustre, GPFS, BeeGFS and CephFS.
constexpr std::array<uint32_t, 4> parallel_file_systems{0x0bd00bd0, 0x47504653, 0x19830326, 0x00c36400};

Error unwritable_output(const std::string& name, const std::string& reason) {
  return {ExitCode::cannot_write, fmt::format("cannot write {}: {}", name, reason),
          "Check the free space, your quota and your limits there, or choose another --output."};
}

template <typename Action>
auto with_faults_named(const std::string& name, Action action) try {
  return action();
} catch (const std::system_error& fault) {
  throw unwritable_output(name, fault.code().message());
} catch (const hdf5::Failure& fault) {
  throw unwritable_output(name, fault.what());
}

// Renaming would replace a link and not the file that it leads to, or a device such as /dev/null.
fs::path file_to_replace(const fs::path& path) {
  std::error_code absent;
  const fs::file_status status = fs::status(path, absent);
  if (!path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    throw Error(ExitCode::cannot_write, fmt::format("cannot write {}: it is not a plain file", path.string()),
                "Give --output the name of a file, such as predictions.h5.");
  }
  return with_faults_named(path, [&] { return fs::exists(status) ? fs::canonical(path) : fs::absolute(path); });
}

void check_room(const fs::path& path, uint64_t bytes) {
  std::error_code unknown;
  const fs::space_info space = fs::space(path.parent_path(), unknown);
  // Some file systems report no size at all.
  if (unknown || space.capacity == 0 || space.available >= bytes) return;
  throw unwritable_output(path, fmt::format("the predictions need {}, and there is room for {}", format_bytes(bytes),
                                            format_bytes(space.available)));
}

// Returns where the dataset's values start.
uint64_t make_dataset(const fs::path& path, int64_t samples, const Shape& output) {
  std::vector<int64_t> sizes = spatial_sizes(output.extent, output.rank);
  sizes.insert(sizes.begin(), {samples, output.channels});
  const hdf5::Lock lock;
  const hdf5::Object creation = hdf5::own(H5Pcreate(H5P_DATASET_CREATE));
  hdf5::check(H5Pset_obj_track_times(creation.get(), false));
  hdf5::check(H5Pset_alloc_time(creation.get(), H5D_ALLOC_TIME_EARLY));
  hdf5::check(H5Pset_fill_time(creation.get(), H5D_FILL_TIME_NEVER));

  hdf5::Object file = hdf5::create_file(path);
  hdf5::Object dataset = hdf5::own(H5Dcreate2(file.get(), "predictions", H5T_NATIVE_FLOAT,
                                              hdf5::make_space(sizes).get(), H5P_DEFAULT, creation.get(), H5P_DEFAULT));
  hdf5::write_text_attribute(dataset.get(), "axes", "NC" + std::string("DHW").substr(3 - output.rank));
  const haddr_t offset = H5Dget_offset(dataset.get());
  if (offset == HADDR_UNDEF) hdf5::throw_failure();
  hdf5::check(H5Dclose(dataset.release()));
  hdf5::close_file(std::move(file));
  return offset;
}

fs::path tidied(fs::path path) {
  remove_unfinished(path);
  return path;
}

}  // namespace

void PredictionFile::check_writable(const fs::path& path) { const AtomicFile trial(file_to_replace(path)); }

PredictionFile::PredictionFile(const fs::path& path) : path_(tidied(file_to_replace(path))), file_(path_) {}

PredictionPlace PredictionFile::lay_out(int64_t samples, const Shape& output) {
  const uint64_t row_bytes = output.elements() * sizeof(float);
  check_room(path_, samples * row_bytes);
  const fs::path& temporary = file_.temporary_path();
  return {path_, temporary, with_faults_named(path_, [&] { return make_dataset(temporary, samples, output); }),
          row_bytes};
}

bool can_share_writing(const PredictionPlace& place, bool on_makers_host) {
  struct statfs system {};
  if (access(place.temporary.c_str(), W_OK) != 0 || statfs(place.temporary.c_str(), &system) != 0) return false;
  return on_makers_host || std::ranges::count(parallel_file_systems, static_cast<uint32_t>(system.f_type)) > 0;
}

PredictionWriter::PredictionWriter(PredictionPlace place)
    : place_(std::move(place)),
      file_(with_faults_named(place_.name, [this] { return RawFile(place_.temporary, O_WRONLY); })) {}

void PredictionWriter::write(int64_t first, std::span<const float> rows) {
  with_faults_named(place_.name, [&] {
    file_.write(place_.offset + first * place_.row_bytes, std::as_bytes(rows));
    if ((unsynced_bytes_ += rows.size_bytes()) < bytes_between_syncs) return;
    unsynced_bytes_ = 0;
    file_.sync();
  });
}

void PredictionWriter::close() {
  with_faults_named(place_.name, [this] {
    file_.sync();
    file_.close();
  });
}

}  // namespace hpctrain
