#include "io/files/raw_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

namespace hpctrain::files {
namespace {

[[noreturn]] void throw_errno(int code = errno) { throw std::system_error(code, std::generic_category()); }

/// Repeats `call`, which is pread or pwrite, until all is moved or it moves nothing. Gives the bytes that are left.
template <typename Call, typename Byte>
size_t transfer(Call call, int descriptor, uint64_t offset, std::span<Byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t moved = call(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (moved == 0) break;
    if (moved < 0 && errno == EINTR) continue;
    if (moved < 0) throw_errno();
    offset += moved;
    bytes = bytes.subspan(moved);
  }
  return bytes.size();
}

}  // namespace

RawFile::RawFile(const std::filesystem::path& path, int flags) {
  int descriptor = -1;
  while ((descriptor = ::open(path.c_str(), flags | O_CLOEXEC, 0666)) < 0) {
    if (errno != EINTR) throw_errno();
  }
  descriptor_ = Handle<int, ::close>(descriptor);
}

uint64_t RawFile::size() const {
  struct stat status {};
  if (::fstat(descriptor_.get(), &status) != 0) throw_errno();
  return status.st_size;
}

void RawFile::read(uint64_t offset, std::span<std::byte> bytes) const {
  if (transfer(::pread, descriptor_.get(), offset, bytes) > 0) throw_errno(ENODATA);
}

std::string RawFile::read_start(size_t most) const {
  std::string text(most, '\0');
  text.resize(most - transfer(::pread, descriptor_.get(), 0, std::span(text)));
  return text;
}

void RawFile::write(uint64_t offset, std::span<const std::byte> bytes) const {
  if (transfer(::pwrite, descriptor_.get(), offset, bytes) > 0) throw_errno(ENOSPC);
}

void RawFile::sync() const {
  while (::fsync(descriptor_.get()) != 0) {
    if (errno == EINVAL || errno == ENOTSUP || errno == ENOSYS) return;  // This file system cannot sync.
    if (errno != EINTR) throw_errno();
  }
}

void RawFile::close() {
  if (::close(descriptor_.release()) != 0 && errno != EINTR) throw_errno();
}

void sync_folder(const std::filesystem::path& folder) {
  const std::filesystem::path itself = folder / ".";
  if (::access(itself.c_str(), R_OK) == 0) RawFile(itself, O_RDONLY).sync();
}

}  // namespace hpctrain::files
