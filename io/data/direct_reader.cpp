#include "io/data/direct_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <mutex>
#include <system_error>

namespace hpctrain {
namespace {

Error errno_fault() { return {ExitCode::bad_data, std::generic_category().message(errno)}; }

Handle<int, close> open_unchanged(const StoredArray& array) {
  const int descriptor = open(array.file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw errno_fault();
  Handle<int, close> file(descriptor);
  struct stat status {};
  if (fstat(descriptor, &status) != 0) throw errno_fault();
  check_unchanged(array, status.st_size);
  return file;
}

void read_exactly(int descriptor, uint64_t offset, std::span<std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) continue;
    if (count < 0) throw errno_fault();
    if (count == 0) throw Error(ExitCode::bad_data, "the file was truncated after the job started");
    bytes = bytes.subspan(count);
    offset += count;
  }
}

}  // namespace

void DirectReader::read(size_t number, const StoredArray& array, uint64_t offset, std::span<std::byte> bytes) {
  Slot& slot = slots_[number % slots_.size()];
  const auto is_open = [&] { return slot.file && slot.number == number; };
  {
    const std::shared_lock shared(slot.mutex);
    if (is_open()) return read_exactly(slot.file.get(), offset, bytes);
  }
  const std::unique_lock exclusive(slot.mutex);
  if (!is_open()) {
    slot.file = open_unchanged(array);
    slot.number = number;
  }
  read_exactly(slot.file.get(), offset, bytes);
}

}  // namespace hpctrain
