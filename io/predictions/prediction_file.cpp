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

namespace hpctrain::predictions {
namespace {

namespace fs = std::filesystem;

// Frequent syncs keep any one of them from taking long enough to look like a hang.
constexpr uint64_t bytes_between_syncs = uint64_t{512} << 20;

// These are the statfs(2) magic numbers of Lustre, GPFS, BeeGFS and CephFS.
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
  if (fs::exists(status) && fs::file_size(path, absent) > 0 && !holds_only_predictions(path)) {
    throw Error(ExitCode::usage,
                fmt::format("--output {} would replace a file that is not one of predictions", path.string()),
                "Choose another name, or remove that file first.");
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

fs::path tidied(fs::path path) {
  files::remove_unfinished(path);
  return path;
}

}  // namespace

void PredictionFile::check_writable(const fs::path& path) { const files::AtomicFile trial(file_to_replace(path)); }

PredictionFile::PredictionFile(const fs::path& path) : path_(tidied(file_to_replace(path))), file_(path_) {}

PredictionPlace PredictionFile::lay_out(const PredictionSources& sources, const Shape& output,
                                        const std::function<void()>& heartbeat) {
  const uint64_t row_bytes = output.elements() * sizeof(float);
  check_room(path_, count_rows(sources) * (row_bytes + 2 * sizeof(int64_t)));
  const fs::path& temporary = file_.temporary_path();
  return {path_, temporary,
          with_faults_named(path_, [&] { return create_prediction_file(temporary, sources, output, heartbeat); }),
          row_bytes};
}

void PredictionFile::commit() {
  // Another file may have taken the name since the start.
  file_to_replace(path_);
  file_.commit();
}

bool can_share_writing(const PredictionPlace& place, bool on_makers_host) {
  struct statfs system {};
  if (access(place.temporary.c_str(), W_OK) != 0 || statfs(place.temporary.c_str(), &system) != 0) return false;
  return on_makers_host || std::ranges::count(parallel_file_systems, static_cast<uint32_t>(system.f_type)) > 0;
}

PredictionWriter::PredictionWriter(PredictionPlace place)
    : place_(std::move(place)),
      file_(with_faults_named(place_.name, [this] { return files::RawFile(place_.temporary, O_WRONLY); })) {}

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

}  // namespace hpctrain::predictions
