#pragma once

#include <cstdint>
#include <filesystem>

#include "io/checkpoint/checkpoint.hpp"

namespace hpctrain::checkpoint {

/// Whole or not at all. Throws ExitCode::cannot_write.
void write_checkpoint(const std::filesystem::path& path, const Checkpoint& checkpoint, const Heartbeat& heartbeat,
                      const TensorValues& values_of);

/// Throws Damage, also if the storage fails, or ExitCode::bad_data if the format is a later one.
Checkpoint read_checkpoint(const std::filesystem::path& path, int64_t step, const Heartbeat& heartbeat);

}  // namespace hpctrain::checkpoint
