#include "io/data/integrity/file_watch.hpp"

#include <algorithm>
#include <map>

#include "io/data/shared_work.hpp"

namespace hpctrain::data {
namespace {

using PollingTime = std::chrono::duration<double>;
constexpr PollingTime most_polling_credit{0.002};

// A file that cannot be seen may only have been moved, and reading will tell if it is lost. The inode's change time is
// left out, since backups and chmod touch it too.
void refuse_if_edited(const SourceFile& file) {
  const FileStamp now = stamp_of(file.path);
  if (now == FileStamp{} || (now.bytes == file.stamp.bytes && now.modified == file.stamp.modified)) return;
  if (now.bytes >= file.stamp.bytes) throw edited_file(file.path);
  throw Error(ExitCode::bad_data, file.path + " was truncated after the job started", edited_file(file.path).advice());
}

}  // namespace

Error edited_file(const std::string& path) {
  return {
      ExitCode::bad_data, path + " was changed after the job started",
      "Let nothing write to the data during a job. Restore the file if its samples differ, and run the same command "
      "again."};
}

FileWatch::FileWatch(std::span<const Shard> inputs, std::span<const Shard> targets, const RankGroup& ranks)
    // A large job must not flood the metadata server.
    : time_fraction_(0.02 * std::min(1.0, 8.0 / ranks.size())), credit_(most_polling_credit) {
  std::map<std::string_view, FileStamp> stamps;
  for (const std::span<const Shard> shards : {inputs, targets}) {
    for (const Shard& shard : shards) {
      stamps.emplace(shard.array.file, shard.array.stamp);
      for (const SourceFile& source : shard.array.sources) stamps.emplace(source.path, source.stamp);
    }
  }
  for (const auto& [path, stamp] : stamps) files_.push_back({std::string(path), stamp});
  next_ = files_.size() * ranks.rank() / ranks.size();
}

void FileWatch::poll() {
  const std::lock_guard lock(mutex_);
  const Clock::time_point start = Clock::now();
  credit_ = std::min<PollingTime>(most_polling_credit, credit_ + time_fraction_ * (start - polled_at_));
  polled_at_ = start;
  for (size_t seen = 0; seen < files_.size() && polled_at_ - start < credit_; ++seen) {
    refuse_if_edited(files_[next_]);
    next_ = (next_ + 1) % files_.size();
    polled_at_ = Clock::now();
  }
  // The debt is capped, so that one slow stat call does not stop the polling for long.
  credit_ = std::max<PollingTime>(-2 * most_polling_credit, credit_ - (polled_at_ - start));
}

void FileWatch::check_all(RankGroup& ranks) const {
  share_checks(ranks, std::ssize(files_), [this](int64_t file) { refuse_if_edited(files_[file]); });
}

}  // namespace hpctrain::data
