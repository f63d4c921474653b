#include "io/checkpoint/checkpoint.hpp"

#include <fmt/core.h>

#include <iterator>
#include <map>
#include <system_error>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/checkpoint/checkpoint_file.hpp"
#include "io/checkpoint/integrity_header.hpp"
#include "io/files/atomic_file.hpp"
#include "io/files/raw_file.hpp"

namespace hpctrain::checkpoint {
namespace {

namespace fs = std::filesystem;

using NewestFirst = std::multimap<int64_t, fs::path, std::greater<>>;

/// Throws if the folder cannot be listed, since taking it for empty would start the run again.
NewestFirst list_checkpoints(const fs::path& dir, ExitCode if_unreadable) try {
  NewestFirst files;
  if (!fs::exists(fs::symlink_status(dir))) return files;
  for (const fs::path& path : fs::directory_iterator(dir)) {
    const std::string stem = path.stem();
    if (path.extension() != ".h5" || !stem.starts_with("step-")) continue;
    if (const auto step = parse_integer(stem.substr(5))) files.emplace(*step, path);
  }
  return files;
} catch (const fs::filesystem_error& fault) {
  throw Error(if_unreadable, fmt::format("cannot list the checkpoints in {}: {}", dir.string(), fault.code().message()),
              "Check the storage, and that it is a folder which you may read.");
}

void prepare_for_save(const fs::path& dir, bool remove_killed_saves) try {
  if (fs::create_directories(dir)) files::sync_folder(dir / "..");
  // They are removed before the save, which may need their room.
  if (remove_killed_saves) files::remove_unfinished(dir, "step-");
} catch (const std::system_error& fault) {
  throw write_fault(dir, fault.code().message());
}

/// Renames a damaged file, which its owner may want to look at. One that cannot be read just now is left as it is.
bool verify_or_set_aside(const fs::path& path, int64_t step, const Heartbeat& heartbeat) {
  try {
    verify_integrity(path, step, heartbeat);
    return true;
  } catch (const Corruption&) {
    std::error_code ignored;
    fs::rename(path, path.string() + ".damaged", ignored);
    return false;
  } catch (const std::system_error&) {
    return false;
  }
}

void remove_old_checkpoint(const fs::path& path) {
  std::error_code fault;
  fs::remove(path, fault);
  if (fault) log::warning(fmt::format("cannot remove the old checkpoint {}: {}", path.string(), fault.message()));
}

}  // namespace

std::optional<Checkpoint> CheckpointFolder::read_newest(const Heartbeat& heartbeat) const {
  std::vector<std::string> faults;
  for (const auto& [step, path] : list_checkpoints(dir_, ExitCode::bad_data)) {
    try {
      Checkpoint found = read_checkpoint(path, step, heartbeat);
      for (const std::string& fault : faults) {
        log::warning("checkpoint " + fault, fmt::format("Falling back to {}.", path.string()));
      }
      whole_step_ = step;
      return found;
    } catch (const Corruption& damage) {
      faults.push_back(fmt::format("{} is damaged: {}", path.filename().string(), damage.what()));
    }
  }
  if (faults.empty()) return std::nullopt;
  throw Error(ExitCode::bad_data, fmt::format("no checkpoint in {} is whole: {}", dir_.string(), join(faults, "; ")),
              "Restore one from a backup, or pass --fresh to move them aside and start again.");
}

int64_t CheckpointFolder::write(const Checkpoint& checkpoint, int64_t keep, const Heartbeat& heartbeat,
                                const files::TensorValues& values_of) const {
  const int64_t newest = checkpoint.position.step;
  const bool must_list = !kept_is_complete_ || newest < whole_step_;
  prepare_for_save(dir_, must_list);
  const fs::path path = dir_ / fmt::format("step-{:08}.h5", newest);
  write_checkpoint(path, checkpoint, heartbeat, values_of);
  if (must_list) list_whole_files(newest, heartbeat);
  kept_.erase(newest);
  kept_.emplace(newest, path);
  whole_step_ = newest;

  const auto first_suspect = kept_.upper_bound(checkpoint.clean_step.value_or(-1));
  const int64_t spared = first_suspect == kept_.begin() ? -1 : std::prev(first_suspect)->first;
  auto oldest = kept_.begin();
  for (int64_t excess = std::ssize(kept_) - keep; excess > 0; --excess) {
    if (oldest->first == spared) {
      ++oldest;
      continue;
    }
    remove_old_checkpoint(oldest->second);
    oldest = kept_.erase(oldest);
    heartbeat();
  }
  return oldest->first;
}

// Damaged files must not count towards `keep`, so every file is verified, newest first, down to a whole one.
void CheckpointFolder::list_whole_files(int64_t newest, const Heartbeat& heartbeat) const {
  kept_.clear();
  kept_is_complete_ = false;
  bool left_any_out = false;
  for (const auto& [step, path] : list_checkpoints(dir_, ExitCode::cannot_write)) {
    if (step == newest) continue;
    const bool whole = !kept_.empty() || step == whole_step_ || verify_or_set_aside(path, step, heartbeat);
    if (whole && step < newest) {
      kept_.emplace(step, path);
    } else {
      left_any_out = true;
    }
  }
  kept_is_complete_ = !left_any_out;
}

int64_t CheckpointFolder::set_aside_after(int64_t clean_step) const try {
  kept_is_complete_ = false;
  const NewestFirst found = list_checkpoints(dir_, ExitCode::cannot_write);
  const auto newest_clean = found.lower_bound(clean_step);
  // The newest goes last. If a kill leaves it, it tells the next job to finish this work.
  for (auto file = std::make_reverse_iterator(newest_clean); file != found.rend(); ++file)
    fs::rename(file->second, file->second.string() + ".suspect");
  if (!found.empty()) files::sync_folder(dir_);
  return newest_clean == found.end() ? 0 : newest_clean->first;
} catch (const std::system_error& fault) {
  throw Error(ExitCode::cannot_write,
              fmt::format("cannot rename the checkpoints in {} that may have been trained on edited data: {}",
                          dir_.string(), fault.code().message()),
              fmt::format("Remove those after step {} before you resume, or start again with --fresh.", clean_step));
}

}  // namespace hpctrain::checkpoint
