#include "io/data/storage/direct_reader.hpp"

#include <fcntl.h>

#include <cerrno>
#include <system_error>

#include "io/data/worker_pool.hpp"

namespace hpctrain::data {
namespace {

files::RawFile open_unchanged(const StoredArray& array) {
  files::RawFile file(array.path_of_values(), O_RDONLY);
  check_unchanged(array, file.size());
  return file;
}

/// An error is ignored here, since pread will meet and report it.
std::optional<MappedRange> map_values(const StoredArray& array, uint64_t offset) {
  try {
    return MappedRange::map(open_unchanged(array).descriptor(), offset, product(array.shape) * array.type.bytes);
  } catch (const std::runtime_error&) {
    return std::nullopt;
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

void DirectReader::read_file(size_t number, const StoredArray& array, uint64_t offset, std::span<std::byte> bytes) try {
  Slot& slot = slots_[number % slots_.size()];
  const auto is_open = [&] { return slot.file && slot.number == number; };
  fork_pieces(std::ssize(bytes), 1, [&](int64_t first, int64_t count) {
    const auto read_piece = [&] { slot.file.value().read(offset + first, bytes.subspan(first, count)); };
    if (const std::shared_lock shared(slot.mutex); is_open()) return read_piece();
    const std::unique_lock exclusive(slot.mutex);
    if (!is_open()) {
      slot.file = open_unchanged(array);
      slot.number = number;
    }
    read_piece();
  });
} catch (const std::system_error& fault) {
  throw Error(ExitCode::bad_data, fault.code().value() == ENODATA ? "the file was truncated after the job started"
                                                                  : fault.code().message());
}

}  // namespace hpctrain::data
