#include "io/predictions/progress.hpp"

#include <fcntl.h>
#include <xxhash.h>

#include <algorithm>
#include <span>
#include <string>

#include "core/message.hpp"
#include "io/files/raw_file.hpp"

namespace hpctrain::predictions {
namespace {

constexpr uint64_t progress_magic = 0x3173736572677270;  // "prgress1"

/// The file's last bytes, which follow the record.
struct Footer {
  uint64_t record_bytes = 0;
  uint64_t checksum = 0;
  uint64_t magic = progress_magic;
};

}  // namespace

std::optional<Progress> read_progress(const std::filesystem::path& file) {
  const files::RawFile stored(file, O_RDONLY);
  const uint64_t size = stored.size();
  Footer footer;
  if (size < sizeof(footer)) return std::nullopt;
  stored.read(size - sizeof(footer), std::as_writable_bytes(std::span(&footer, 1)));
  if (footer.magic != progress_magic || footer.record_bytes > size - sizeof(footer)) return std::nullopt;
  std::string record(footer.record_bytes, '\0');
  stored.read(size - sizeof(footer) - record.size(), std::as_writable_bytes(std::span(record)));
  if (XXH3_64bits(record.data(), record.size()) != footer.checksum) return std::nullopt;
  Progress progress;
  MessageReader{record}(progress);
  return progress;
}

void write_progress(const std::filesystem::path& file, const Progress& progress) {
  MessageWriter record, footer;
  record(progress);
  footer(Footer{record.bytes().size(), XXH3_64bits(record.bytes().data(), record.bytes().size())});
  const std::string bytes = record.bytes() + footer.bytes();
  files::RawFile stored(file, O_WRONLY);
  // A shorter record than the last still ends where the file does.
  stored.write(std::max(stored.size(), progress.hdf5_bytes + bytes.size()) - bytes.size(),
               std::as_bytes(std::span(bytes)));
  stored.sync();
  stored.close();
}

}  // namespace hpctrain::predictions
