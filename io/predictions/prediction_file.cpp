#include "io/predictions/prediction_file.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <utility>

#include "core/log.hpp"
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

}  // namespace

void PredictionFile::check_writable(const fs::path& path) { const files::AtomicFile trial(file_to_replace(path)); }

PredictionFile::PredictionFile(const fs::path& path) : path_(file_to_replace(path)), file_(path_) {}

bool PredictionFile::resume(uint64_t job) {
  bool resumes = false;
  for (const fs::path& unfinished : files::find_unfinished(path_)) {
    if (unfinished == file_.temporary_path()) continue;
    const std::optional<Progress> found = with_faults_named(unfinished, [&] { return read_progress(unfinished); });
    if (found && found->job == job && !resumes) {
      file_.take_over(unfinished);
      progress_ = *found;
      resumes = true;
      continue;
    }
    // Another job's work is kept until this one has ended, in case this command was a mistake.
    if (found) {
      log::info(fmt::format("{} is of other inputs, weights or settings, so this job is starting again",
                            unfinished.string()));
    } else {
      ::unlink(unfinished.c_str());
    }
  }
  return resumes;
}

PredictionPlace PredictionFile::open(const PredictionLayout& layout, uint64_t job, int64_t units,
                                     const std::function<void()>& heartbeat) {
  const fs::path& temporary = file_.temporary_path();
  if (resume(job)) return {path_, temporary, progress_};
  uint64_t bytes = 0;
  for (const PredictionSource& source : layout.sources)
    bytes += source.rows * (layout.row_bytes(source.extent) + 2 * sizeof(int64_t));
  check_room(path_, bytes);
  with_faults_named(path_, [&] {
    std::vector<uint64_t> offsets = create_prediction_file(temporary, layout, heartbeat);
    progress_ = {job, fs::file_size(temporary), std::move(offsets), {{0, units}}};
  });
  return {path_, temporary, progress_};
}

void PredictionFile::save_progress(const IndexRanges& left, int64_t not_finite) {
  progress_.left = left;
  progress_.not_finite = not_finite;
  with_faults_named(path_, [&] { write_progress(file_.temporary_path(), progress_); });
  file_.keep_unfinished();
}

void PredictionFile::commit() {
  // Another file may have taken the name since the start.
  file_to_replace(path_);
  with_faults_named(path_, [&] { fs::resize_file(file_.temporary_path(), progress_.hdf5_bytes); });
  file_.commit();
  files::remove_unfinished(path_);
}

bool can_share_writing(const PredictionPlace& place, bool on_makers_host) {
  struct statfs system {};
  if (access(place.temporary.c_str(), W_OK) != 0 || statfs(place.temporary.c_str(), &system) != 0) return false;
  return on_makers_host || std::ranges::count(parallel_file_systems, static_cast<uint32_t>(system.f_type)) > 0;
}

PredictionWriter::PredictionWriter(const PredictionPlace& place)
    : name_(place.name), file_(with_faults_named(name_, [&] { return files::RawFile(place.temporary, O_WRONLY); })) {}

void PredictionWriter::write(const Writes& writes, const std::function<void()>& heartbeat) {
  std::span<const std::byte> rest = writes.bytes;
  for (const Writes::Run& run : writes.runs) {
    with_faults_named(name_, [&] { file_.write(run.offset, rest.first(run.size)); });
    rest = rest.subspan(run.size);
    heartbeat();
  }
  if ((unsynced_bytes_ += writes.bytes.size()) >= bytes_between_syncs) sync();
}

void PredictionWriter::sync() {
  unsynced_bytes_ = 0;
  with_faults_named(name_, [this] { file_.sync(); });
}

void PredictionWriter::close() {
  sync();
  with_faults_named(name_, [this] { file_.close(); });
}

}  // namespace hpctrain::predictions
