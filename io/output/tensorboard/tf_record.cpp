#include "io/output/tensorboard/tf_record.hpp"

#include <bit>
#include <cstdint>
#include <cstring>
#include <istream>
#include <ostream>

namespace hpctrain::output {
namespace {

static_assert(std::endian::native == std::endian::little);

uint32_t masked_crc32c(std::string_view bytes) {
  constexpr uint32_t polynomial = 0x82F63B78, mask = 0xA282EAD8;
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ (crc & 1) * polynomial;
  }
  return std::rotr(~crc, 15) + mask;
}

void write_with_crc(std::ostream& file, std::string_view bytes) {
  const uint32_t crc = masked_crc32c(bytes);
  (file << bytes).write(reinterpret_cast<const char*>(&crc), sizeof crc);
}

std::optional<std::string> read_with_crc(std::istream& file, uint64_t size) {
  std::string bytes(size, '\0');
  uint32_t crc = 0;
  file.read(bytes.data(), std::ssize(bytes)).read(reinterpret_cast<char*>(&crc), sizeof crc);
  if (!file || crc != masked_crc32c(bytes)) return std::nullopt;
  return bytes;
}

}  // namespace

void write_tf_record(std::ostream& file, std::string_view bytes) {
  const uint64_t length = bytes.size();
  write_with_crc(file, {reinterpret_cast<const char*>(&length), sizeof length});
  write_with_crc(file, bytes);
}

std::optional<std::string> read_tf_record(std::istream& file) {
  uint64_t length = 0;
  const std::optional<std::string> header = read_with_crc(file, sizeof length);
  if (!header) return std::nullopt;
  std::memcpy(&length, header->data(), sizeof length);
  return read_with_crc(file, length);
}

}  // namespace hpctrain::output
