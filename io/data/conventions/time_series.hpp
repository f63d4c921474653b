#pragma once

#include <cstdint>
#include <span>

#include "io/data/index/stored_array.hpp"

// In a time series, neighbouring samples are so alike that a random validation split would leak into training.

namespace hpctrain::data {

/// Whether the shards' samples lie along time, or are one a file and differ in a scalar time.
bool samples_are_times(std::span<const Shard> shards);

/// Whether two of the shards have a sample of the same time.
bool shards_share_a_time(std::span<const Shard> shards);

/// Throws ExitCode::bad_config if a row from `first_held` on has the time of an earlier row.
void check_tail_is_apart(std::span<const Shard> shards, int64_t first_held);

/// Throws ExitCode::bad_config if pack has mixed the times of a shard, so that no split suits them.
void check_times_are_unmixed(std::span<const Shard> shards);

}  // namespace hpctrain::data
