#include "io/checkpoint/checkpoint.hpp"

#include <fmt/core.h>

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

/// A folder that cannot be listed must not pass for an empty one.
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

/// Killed saves go first, since the next save may need their room.
void prepare_for_save(const fs::path& dir) try {
  if (fs::create_directories(dir)) files::sync_folder(dir / "..");
  files::remove_unfinished(dir, "step-");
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
  prepare_for_save(dir_);
  write_checkpoint(dir_ / fmt::format("step-{:08}.h5", newest), checkpoint, heartbeat, values_of);

  // Files that a fall-back passed over must not take the places of whole ones, so all down to a whole one are read.
  bool trusted = false;
  int64_t kept = 1;
  int64_t oldest = newest;
  for (const auto& [step, path] : list_checkpoints(dir_, ExitCode::cannot_write)) {
    if (step == newest) continue;
    const bool whole = trusted || step == whole_step_ || verify_or_set_aside(path, step, heartbeat);
    if (!whole || step > newest) continue;
    trusted = true;
    if (++kept > keep) {
      remove_old_checkpoint(path);
    } else {
      oldest = step;
    }
    heartbeat();
  }
  whole_step_ = newest;
  return oldest;
}

}  // namespace hpctrain::checkpoint
