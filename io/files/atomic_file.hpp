#pragma once

#include <filesystem>
#include <functional>
#include <string_view>
#include <vector>

namespace hpctrain::files {

/// A file that appears under its name whole or not at all. Write to `temporary_path()`, then `commit()`; otherwise the
/// destructor removes what was written. Throws ExitCode::cannot_write.
class AtomicFile {
 public:
  /// Creates the temporary file, empty and hidden, in the folder of `path`, which must exist.
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  const std::filesystem::path& temporary_path() const { return temporary_; }
  /// From now on the destructor leaves what was written, for another AtomicFile to take over.
  void keep_unfinished() { is_kept_ = true; }
  /// Goes on with such a file, and keeps it likewise. It is renamed, so its first writer can no longer commit it.
  void take_over(const std::filesystem::path& unfinished);
  /// Syncs the file, renames it, and syncs its folder.
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool is_kept_ = false;
};

/// Writes `pieces`, one after another, through an AtomicFile.
void write_file(const std::filesystem::path& path, const std::vector<std::string_view>& pieces);
/// Likewise for `count` pieces, each of which is asked for once the last has been written.
void write_file(const std::filesystem::path& path, size_t count, const std::function<std::string_view(size_t)>& piece);

/// Removes what killed processes left of AtomicFiles in `folder` whose names start with `prefix`. Only a folder's sole
/// writer may call it.
void remove_unfinished(const std::filesystem::path& folder, std::string_view prefix);

/// The temporary files of exactly this file.
std::vector<std::filesystem::path> find_unfinished(const std::filesystem::path& file);
/// Removes those of exactly this file, whatever else is being written beside it.
void remove_unfinished(const std::filesystem::path& file);

}  // namespace hpctrain::files
