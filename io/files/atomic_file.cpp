#include "io/files/atomic_file.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "core/error.hpp"
#include "core/handle.hpp"

namespace hpctrain {
namespace {

using Descriptor = Handle<int, ::close>;

[[noreturn]] void refuse_write(const std::filesystem::path& path, int fault) {
  const bool full = fault == ENOSPC || fault == EDQUOT || fault == EFBIG;
  throw Error(ExitCode::cannot_write,
              fmt::format("cannot write {}: {}", path.string(), std::generic_category().message(fault)),
              full ? "Free some space, check your quota and limits, or write to another file system."
                   : "Check that the folder exists and that you may write there, or choose another path.");
}

/// Hidden from globs by its dot, and random because process ids repeat across hosts. It keeps only the start of the
/// final name, which may already be as long as a name can be.
std::filesystem::path temporary_beside(const std::filesystem::path& path) {
  std::string name = path.filename().string();
  size_t kept = std::min<size_t>(name.size(), 100);
  while (kept > 0 && (name[kept] & 0xc0) == 0x80) --kept;  // some file systems refuse half a UTF-8 character
  name.resize(kept);
  std::random_device entropy;
  return path.parent_path() / fmt::format(".{}.{:08x}{:08x}.tmp", name, entropy(), entropy());
}

/// Faults are reported under `shown`, the name that the user knows.
Descriptor open_for_writing(const std::filesystem::path& path, int flags, const std::filesystem::path& shown) {
  const int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) refuse_write(shown, errno);
  return Descriptor(descriptor);
}

/// Network file systems may report a full disk only now.
void close_checked(Descriptor file, const std::filesystem::path& shown) {
  if (::close(file.release()) != 0 && errno != EINTR) refuse_write(shown, errno);
}

void sync_checked(const Descriptor& file, const std::filesystem::path& shown) {
  while (::fsync(file.get()) != 0) {
    if (errno == EINVAL || errno == ENOTSUP || errno == ENOSYS) return;  // the file system has no such thing
    if (errno != EINTR) refuse_write(shown, errno);
  }
}

/// `length` is that of the temporary's whole name, or 0 for any.
void remove_temporaries(const std::filesystem::path& folder, std::string_view prefix, size_t length) {
  std::error_code unreadable;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder, unreadable)) {
    const std::string name = path.filename();
    const bool is_temporary = name.starts_with(fmt::format(".{}", prefix)) && path.extension() == ".tmp";
    if (is_temporary && (length == 0 || name.size() == length)) ::unlink(path.c_str());
  }
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)), temporary_(temporary_beside(path_)) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path_, ignored)) refuse_write(path_, EISDIR);
  open_for_writing(temporary_, O_CREAT | O_EXCL, path_);
}

AtomicFile::~AtomicFile() { ::unlink(temporary_.c_str()); }

void AtomicFile::commit() {
  Descriptor file = open_for_writing(temporary_, 0, path_);
  sync_checked(file, path_);
  close_checked(std::move(file), path_);
  if (::rename(temporary_.c_str(), path_.c_str()) != 0) refuse_write(path_, errno);

  // A folder may be writable without being readable, and then cannot be synced.
  const int folder = ::open(path_.has_parent_path() ? path_.parent_path().c_str() : ".", O_RDONLY | O_CLOEXEC);
  if (folder >= 0) sync_checked(Descriptor(folder), path_);
}

void write_file(const std::filesystem::path& path, const std::vector<std::string_view>& pieces) {
  write_file(path, pieces.size(), [&](size_t index) { return pieces[index]; });
}

void write_file(const std::filesystem::path& path, size_t count, const std::function<std::string_view(size_t)>& piece) {
  AtomicFile atomic(path);
  Descriptor file = open_for_writing(atomic.temporary_path(), 0, path);
  for (size_t index = 0; index < count; ++index) {
    for (std::string_view rest = piece(index); !rest.empty();) {
      const ssize_t written = ::write(file.get(), rest.data(), rest.size());
      if (written > 0) {
        rest.remove_prefix(written);
      } else if (written == 0 || errno != EINTR) {
        refuse_write(path, written == 0 ? ENOSPC : errno);
      }
    }
  }
  close_checked(std::move(file), path);
  atomic.commit();
}

void remove_unfinished(const std::filesystem::path& folder, std::string_view prefix) {
  remove_temporaries(folder, prefix, 0);
}

void remove_unfinished(const std::filesystem::path& file) {
  remove_temporaries(file.parent_path(), file.filename().string() + ".",
                     temporary_beside(file).filename().string().size());
}

}  // namespace hpctrain
