#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <stdexcept>
#include <string>

#include "core/handle.hpp"
#include "io/checkpoint/checkpoint.hpp"

// The integrity header is the text in a checkpoint's HDF5 user block. It tells whether the file is whole without HDF5,
// which may crash or hang on damaged metadata. docs/checkpoints.md describes it.

struct XXH3_state_s;

namespace hpctrain::checkpoint {

inline constexpr int64_t format_version = 1;
inline constexpr size_t integrity_header_bytes = 512;
/// Long work on storage gives a heartbeat after each so many bytes.
inline constexpr size_t piece_bytes = 4 << 20;

/// A checkpoint that is not as it was written. `what` says how, as in "its checksum is wrong".
class Corruption : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// XXH3 with 64 bits, of bytes that come in pieces.
class Checksum {
 public:
  Checksum();
  void add(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  static void release(XXH3_state_s* state);
  Handle<XXH3_state_s*, release> state_;
};

uint64_t checksum_of(std::span<const std::byte> bytes);

/// `checksum` is that of all the file after the integrity header.
std::string make_integrity_header(int64_t step, uint64_t file_bytes, uint64_t checksum);

/// Reads all of the file. Throws Corruption or std::system_error, or ExitCode::bad_data if its format is a later one.
void verify_integrity(const std::filesystem::path& path, int64_t step, const Heartbeat& heartbeat);

}  // namespace hpctrain::checkpoint
