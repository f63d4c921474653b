#include "io/data/direct_reader.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>
#include <system_error>

namespace hpctrain {
namespace {

Error errno_fault() { return {ExitCode::bad_data, std::generic_category().message(errno)}; }

Handle<int, close> open_unchanged(const StoredArray& array) {
  const int descriptor = open(array.path_of_values().c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) throw errno_fault();
  Handle<int, close> file(descriptor);
  struct stat status {};
  if (fstat(descriptor, &status) != 0) throw errno_fault();
  check_unchanged(array, status.st_size);
  return file;
}

/// A fault is left for pread to meet and report.
std::optional<MappedRange> map_values(const StoredArray& array, uint64_t offset) {
  try {
    return MappedRange::map(open_unchanged(array).get(), offset, product(array.shape) * array.type.bytes);
  } catch (const Error&) {
    return std::nullopt;
  }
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

void DirectReader::read(size_t number, const StoredArray& array, uint64_t position, std::span<std::byte> bytes) {
  const uint64_t start = array.offset.value_or(0);
  if (number < mappings_.size()) {
    Mapping& mapping = mappings_[number];
    std::call_once(mapping.tried, [&] { mapping.range = map_values(array, start); });
    if (mapping.range && mapping.range->copy(position, bytes)) return;
  }
  read_file(number, array, start + position, bytes);
}

void DirectReader::read_file(size_t number, const StoredArray& array, uint64_t offset, std::span<std::byte> bytes) {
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
