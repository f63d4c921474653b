#include "io/tools/pack/shard_set.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <system_error>
#include <utility>

#include "io/files/atomic_file.hpp"
#include "io/files/raw_file.hpp"
#include "io/tools/inspect/contents.hpp"
#include "io/tools/pack/shard_marks.hpp"

namespace hpctrain::tools {
namespace {

constexpr std::string_view unfinished_note = "hpctrain pack did not finish this set of shards. Run it again.\n";
constexpr std::string_view staging_mark = ".packing-";
constexpr std::string_view staging_template = "XXXXXX";

bool is_unfinished_note(const std::filesystem::path& path) {
  std::string start(unfinished_note.size(), ' ');
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored) && std::ifstream(path).read(start.data(), std::ssize(start)) &&
         start == unfinished_note;
}

/// Faults are reported under `shown`, the name that the user knows.
void sync_path(const std::filesystem::path& path, const std::filesystem::path& shown) try {
  files::RawFile(path, O_RDONLY).sync();
} catch (const std::system_error& fault) {
  throw write_fault(shown, fault.code().message());
}

void move_into_place(const std::filesystem::path& from, const std::filesystem::path& to) {
  std::error_code error;
  std::filesystem::rename(from, to, error);
  if (error) throw write_fault(to, error.message());
}

}  // namespace

Error write_fault(const std::filesystem::path& path, const std::string& reason) {
  return {ExitCode::cannot_write, fmt::format("cannot write {}: {}", path.string(), reason),
          "Check the folder's permissions and free space, or choose another --output."};
}

ShardSet::ShardSet(std::filesystem::path prefix, int64_t count, bool overwrite, const std::vector<std::string>& sources)
    : prefix_(std::move(prefix)), count_(count) {
  const std::vector<std::filesystem::path> abandoned = scan_folder();
  if (!earlier_.empty()) protect(sources);
  protect_other_files();
  if (!earlier_.empty() && !overwrite && !is_unfinished_note(final_path(0))) {
    throw Error(ExitCode::cannot_write, earlier_.begin()->string() + " exists already",
                "Add --overwrite to replace all shards of this prefix, or choose another --output.");
  }
  std::error_code ignored;
  for (const std::filesystem::path& path : abandoned) std::filesystem::remove_all(path, ignored);
  std::string name = folder() / fmt::format(".{}{}{}", prefix_.filename().string(), staging_mark, staging_template);
  if (mkdtemp(name.data()) == nullptr) throw write_fault(final_path(0), std::generic_category().message(errno));
  staging_ = name;
}

ShardSet::~ShardSet() {
  std::error_code ignored;
  std::filesystem::remove_all(staging_, ignored);
}

std::filesystem::path ShardSet::folder() const { return prefix_.has_parent_path() ? prefix_.parent_path() : "."; }

std::filesystem::path ShardSet::final_path(int64_t number) const {
  return fmt::format("{}-{:03}.h5", prefix_.string(), number);
}

std::vector<std::filesystem::path> ShardSet::scan_folder() {
  const std::string start = prefix_.filename().string() + "-";
  const std::string hidden = fmt::format(".{}{}", prefix_.filename().string(), staging_mark);
  std::vector<std::filesystem::path> abandoned;
  earlier_.clear();
  try {
    std::filesystem::create_directories(folder());
    for (const auto& entry : std::filesystem::directory_iterator(folder())) {
      const std::string name = entry.path().filename();
      const std::string stem = entry.path().stem();
      if (entry.path().extension() == ".h5" && stem.starts_with(start) && stem.size() >= start.size() + 3 &&
          stem.find_first_not_of("0123456789", start.size()) == std::string::npos) {
        earlier_.insert(prefix_.parent_path() / name);
      }
      if (name.starts_with(hidden) && name.size() == hidden.size() + staging_template.size()) {
        abandoned.push_back(entry.path());
      }
    }
  } catch (const std::filesystem::filesystem_error& error) {
    throw write_fault(folder(), error.code().message());
  }
  return abandoned;
}

void ShardSet::protect(const std::vector<std::string>& sources) const {
  std::set<std::filesystem::path> needed;
  for (const std::string& source : sources) needed.merge(files_behind(source));
  for (const std::filesystem::path& shard : earlier_) {
    std::error_code ignored;
    if (!needed.contains(std::filesystem::canonical(shard, ignored))) continue;
    throw Error(
        ExitCode::usage,
        fmt::format("--output {} would replace {}, which holds data to be packed", prefix_.string(), shard.string()),
        "Choose another --output.");
  }
}

void ShardSet::protect_other_files() const {
  for (const std::filesystem::path& path : earlier_) {
    // A folder is never emptied.
    std::error_code ignored;
    if (std::filesystem::is_directory(std::filesystem::symlink_status(path, ignored))) continue;
    if (is_unfinished_note(path) || is_packed_shard(path)) continue;
    throw Error(ExitCode::cannot_write,
                path.string() + " has the name of a shard, but nothing shows that hpctrain pack made it as it is",
                "Even --overwrite replaces no other file. Move or delete it, or choose another --output.");
  }
}

void ShardSet::publish() {
  for (int64_t number = 0; number < count_; ++number) sync_path(staged_path(number), final_path(number));
  // The folder is scanned again, as packing may have taken hours.
  scan_folder();
  protect_other_files();
  earlier_.erase(prefix_.parent_path() / final_path(0).filename());
  if (count_ > 1 || !earlier_.empty()) {
    files::write_file(scratch_path("note"), {unfinished_note});
    move_into_place(scratch_path("note"), final_path(0));
    sync_path(folder(), folder());
    for (const std::filesystem::path& stale : earlier_) {
      std::error_code error;
      std::filesystem::remove(stale, error);
      if (error) throw write_fault(stale, error.message());
    }
    for (int64_t number = 1; number < count_; ++number) move_into_place(staged_path(number), final_path(number));
    sync_path(folder(), folder());
  }
  move_into_place(staged_path(0), final_path(0));
  sync_path(folder(), folder());
}

}  // namespace hpctrain::tools
