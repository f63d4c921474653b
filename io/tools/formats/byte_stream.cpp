#include "io/tools/formats/byte_stream.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <limits>
#include <new>
#include <system_error>
#include <utility>

namespace hpctrain::tools {

ByteStream::ByteStream(std::string path)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) {
    throw Error(ExitCode::bad_data, fmt::format("cannot open {}: {}", path_, std::generic_category().message(errno)),
                "Check the path.");
  }
  gzFile file = gzdopen(descriptor_, "rb");
  if (file == nullptr) {
    ::close(descriptor_);
    throw std::bad_alloc();
  }
  file_ = Handle<gzFile, gzclose>(file);
  gzbuffer(file, 1U << 16);
  struct stat status {};
  regular_ = fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode);
  stored_bytes_ = status.st_size;
  if (S_ISDIR(status.st_mode)) throw fault("it is a folder", fmt::format("Name its files, as in {}/*.npy.", path_));
}

Error ByteStream::fault(const std::string& problem, const std::string& advice) const {
  return {ExitCode::bad_data, path_ + ": " + problem, advice};
}

size_t ByteStream::read_some(std::span<std::byte> bytes) {
  const size_t count = gzfread(bytes.data(), 1, bytes.size(), file_.get());
  position_ += count;
  int status = Z_OK;
  const std::string_view reason = gzerror(file_.get(), &status);
  if (status == Z_OK) return count;
  if (status == Z_BUF_ERROR) throw fault("the file is truncated");
  // zlib starts with the descriptor, as in "<fd:3>: ".
  throw fault(fmt::format("cannot read it: {}", reason.substr(reason.starts_with('<') ? reason.find(' ') + 1 : 0)));
}

void ByteStream::read(std::span<std::byte> bytes) {
  if (read_some(bytes) != bytes.size()) throw fault("the file is truncated");
}

bool ByteStream::can_seek() const { return regular_ && gzdirect(file_.get()) != 0; }

double ByteStream::most_bytes_left() const {
  constexpr double best_deflate_ratio = 1032;
  if (!regular_) return std::numeric_limits<double>::infinity();
  return static_cast<double>(stored_bytes_) * (can_seek() ? 1 : best_deflate_ratio) - static_cast<double>(position_);
}

void ByteStream::read_at(uint64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count == 0) throw fault("the file is truncated");
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw fault("cannot read it: " + std::generic_category().message(errno));
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace hpctrain::tools
