#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "io/config/settings.hpp"
#include "io/data/sampling/block_order.hpp"

namespace hpctrain::data {

class Column;

/// Data up to this size, decoded, is small: a node can hold it, so any order is cheap.
inline constexpr uint64_t small_data_bytes = uint64_t{512} << 20;

/// The order of a Dataset's samples. It follows from the settings and the files alone.
struct ReadingPlan {
  /// Throws ExitCode::bad_config if a window is asked for that holds no block. `targets` may be null.
  ReadingPlan(const Column& inputs, const Column* targets, RowSelection selection, int64_t sample_bytes,
              const config::DataSettings& settings, int64_t batch);

  int64_t window_bytes() const { return lanes.count * lanes.blocks_each * block_bytes; }

  Blocks blocks;
  int64_t block_bytes = 0;    ///< of the largest, as the loader delivers it
  config::Shuffle shuffle{};  ///< never `automatic`
  Lanes lanes;                ///< of Shuffle::blocks
  /// How many times an epoch in that order decodes each byte, roughly, unless the data is held in memory.
  double amplification = 1;
};

/// Logs the order and its read amplification, and warns if that is high.
void log_reading_plan(const ReadingPlan& plan, bool held, int ranks);

}  // namespace hpctrain::data
