#include "io/checkpoint/integrity_header.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <new>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/raw_file.hpp"

namespace hpctrain::checkpoint {
namespace {

constexpr std::string_view header_title = "hpctrain checkpoint\n";
/// The rest of an integrity header is the checksum of these bytes, so that a damaged version is not taken for a later
/// one.
constexpr size_t header_text_bytes = integrity_header_bytes - 17;

std::string with_own_checksum(const std::string& text) {
  return fmt::format("{}{:016x}\n", text, checksum_of(std::as_bytes(std::span(text))));
}

int64_t header_number(const std::string& integrity_header, const std::string& name) {
  for (const std::string& line : split(integrity_header, '\n')) {
    if (!line.starts_with(name + " ")) continue;
    if (const auto number = parse_integer(line.substr(name.size() + 1))) return *number;
  }
  throw Corruption("its header gives no " + name);
}

std::string read_integrity_header(const files::RawFile& file, const std::filesystem::path& path) {
  std::string integrity_header = file.read_start(integrity_header_bytes);
  if (integrity_header.size() < integrity_header_bytes)
    throw Corruption("it has only " + counted(std::ssize(integrity_header), "byte"));
  if (!integrity_header.starts_with(header_title)) throw Corruption("it does not start as a checkpoint does");
  if (integrity_header != with_own_checksum(integrity_header.substr(0, header_text_bytes)))
    throw Corruption("its header's checksum is wrong");
  if (const int64_t version = header_number(integrity_header, "format"); version > format_version) {
    throw Error(ExitCode::bad_data,
                fmt::format("{} has checkpoint format version {}, but this hpctrain reads versions up to {}",
                            path.string(), version, format_version),
                "Resume with the newer hpctrain that wrote it.");
  }
  return integrity_header;
}

}  // namespace

Checksum::Checksum() : state_(XXH3_createState()) {
  if (XXH3_64bits_reset(state_.get()) != XXH_OK) throw std::bad_alloc();
}

void Checksum::release(XXH3_state_s* state) { XXH3_freeState(state); }

void Checksum::add(std::span<const std::byte> bytes) { XXH3_64bits_update(state_.get(), bytes.data(), bytes.size()); }

uint64_t Checksum::value() const { return XXH3_64bits_digest(state_.get()); }

uint64_t checksum_of(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

std::string make_integrity_header(int64_t step, uint64_t file_bytes, uint64_t checksum) {
  const std::string text = fmt::format("{}format {}\nstep {}\nbytes {}\nxxh3 {:016x}\n", header_title, format_version,
                                       step, file_bytes, checksum);
  return with_own_checksum(fmt::format("{:{}}\n", text, header_text_bytes - 1));
}

void verify_integrity(const std::filesystem::path& path, int64_t step, const Heartbeat& heartbeat) {
  const files::RawFile file(path, O_RDONLY);
  const std::string integrity_header = read_integrity_header(file, path);
  if (const int64_t held = header_number(integrity_header, "step"); held != step) {
    throw Corruption(fmt::format("it holds step {}, not that of its name", held));
  }
  const uint64_t size = file.size();
  if (const uint64_t written = header_number(integrity_header, "bytes"); written != size) {
    throw Corruption(fmt::format("it has {} bytes, but was written with {}", size, written));
  }
  Checksum checksum;
  std::vector<std::byte> buffer(std::min<uint64_t>(piece_bytes, size));
  for (uint64_t offset = integrity_header_bytes; offset < size; offset += buffer.size()) {
    const std::span piece(buffer.data(), std::min<uint64_t>(buffer.size(), size - offset));
    file.read(offset, piece);
    checksum.add(piece);
    heartbeat();
  }
  if (integrity_header.find(fmt::format("\nxxh3 {:016x}\n", checksum.value())) == std::string::npos) {
    throw Corruption("its checksum is wrong");
  }
}

}  // namespace hpctrain::checkpoint
