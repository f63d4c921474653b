#include "io/files/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "io/files/raw_file.hpp"

namespace hpctrain::files {
namespace {

[[noreturn]] void refuse_write(const std::filesystem::path& path, int fault) {
  const bool full = fault == ENOSPC || fault == EDQUOT || fault == EFBIG;
  throw Error(ExitCode::cannot_write,
              fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(fault)),
              full ? "Free some space, check your quota and limits, or write to another file system."
                   : "Check that the folder exists and that you may write there, or choose another path.");
}

/// Faults are reported under `shown`, the name that the user knows.
template <typename Action>
void writing(const std::filesystem::path& shown, Action action) try {
  action();
} catch (const std::system_error& fault) {
  refuse_write(shown, fault.code().value());
}

/// What a file's temporaries are named after. Its own name may already be as long as a name can be.
std::string temporary_stem(const std::filesystem::path& path) {
  std::string name = path.filename().string();
  size_t kept = 100;
  if (name.size() <= kept) return name;
  while (kept > 0 && (name[kept] & 0xc0) == 0x80) --kept;  // some file systems refuse half a UTF-8 character
  return fmt::format("{}-{:016x}", name.substr(0, kept), std::hash<std::string>()(name));
}

/// The name starts with a dot to hide it from globs, and is random because process ids repeat across hosts.
std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  std::random_device entropy;
  return path.parent_path() / fmt::format(".{}.{:08x}{:08x}.tmp", temporary_stem(path), entropy(), entropy());
}

/// `length` is that of the temporary's whole name, or 0 for any.
std::vector<std::filesystem::path> find_temporaries(const std::filesystem::path& folder, std::string_view prefix,
                                                    size_t length) {
  std::vector<std::filesystem::path> found;
  std::error_code unreadable;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string name = path.filename();
    const std::string random = path.stem().extension();
    const bool is_temporary = name.starts_with(fmt::format(".{}", prefix)) && path.extension() == ".tmp" &&
                              random.size() == 17 &&
                              random.find_first_not_of("0123456789abcdef", 1) == std::string::npos;
    if (is_temporary && (length == 0 || name.size() == length)) found.push_back(path);
  }
  return found;
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)), temporary_(temporary_beside(path_)) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path_, ignored)) refuse_write(path_, EISDIR);
  writing(path_, [this] { RawFile(temporary_, O_WRONLY | O_CREAT | O_EXCL).close(); });
}

AtomicFile::~AtomicFile() {
  if (!is_kept_) ::unlink(temporary_.c_str());
}

void AtomicFile::take_over(const std::filesystem::path& unfinished) {
  writing(path_, [&] { std::filesystem::rename(unfinished, temporary_); });
  keep_unfinished();
}

void AtomicFile::commit() {
  writing(path_, [this] {
    RawFile file(temporary_, O_WRONLY);
    file.sync();
    file.close();
    std::filesystem::rename(temporary_, path_);
    sync_folder(path_.parent_path());
  });
}

void write_file(const std::filesystem::path& path, const std::vector<std::string_view>& pieces) {
  write_file(path, pieces.size(), [&](size_t index) { return pieces[index]; });
}

void write_file(const std::filesystem::path& path, size_t count, const std::function<std::string_view(size_t)>& piece) {
  AtomicFile atomic(path);
  writing(path, [&] {
    RawFile file(atomic.temporary_path(), O_WRONLY);
    for (uint64_t index = 0, offset = 0; index < count; ++index) {
      const std::string_view bytes = piece(index);
      file.write(offset, std::as_bytes(std::span(bytes)));
      offset += bytes.size();
    }
    file.close();
  });
  atomic.commit();
}

void remove_unfinished(const std::filesystem::path& folder, std::string_view prefix) {
  for (const std::filesystem::path& path : find_temporaries(folder, prefix, 0)) ::unlink(path.c_str());
}

std::vector<std::filesystem::path> find_unfinished(const std::filesystem::path& file) {
  return find_temporaries(file.parent_path(), temporary_stem(file) + ".",
                          temporary_beside(file).filename().string().size());
}

void remove_unfinished(const std::filesystem::path& file) {
  for (const std::filesystem::path& path : find_unfinished(file)) ::unlink(path.c_str());
}

}  // namespace hpctrain::files
