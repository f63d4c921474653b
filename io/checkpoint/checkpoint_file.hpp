#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

#include "core/error.hpp"
#include "io/checkpoint/checkpoint.hpp"

namespace hpctrain::checkpoint {

/// Makes an ExitCode::cannot_write error with advice on resuming.
Error write_fault(const std::filesystem::path& path, const std::string& reason);

/// Writes the file atomically. Throws ExitCode::cannot_write.
void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint, const Heartbeat& heartbeat,
                      const files::TensorValues& values_of);

/// Throws Corruption, also if the storage fails, or ExitCode::bad_data if the format is a later one.
Checkpoint read_checkpoint(const std::filesystem::path& path, int64_t step, const Heartbeat& heartbeat);

}  // namespace hpctrain::checkpoint
