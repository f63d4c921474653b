#pragma once

#include <cstddef>
#include <cstdint>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

/// Turns the stored numbers of `rows`, in place, into values of a `type` that holds the array's `value_type`. Missing
/// values become `fill`. Under Conventions::all, a 64-bit integer that a double cannot hold becomes infinity.
void unpack_rows(const Shard& shard, const Rows& rows, ElementType type, double fill, std::byte* values);

/// Whether a double holds each of `count` 64-bit integers, which are in the host's byte order.
bool doubles_hold(const std::byte* integers, int64_t count, NumberKind kind);

/// Builds the error for a row with an integer that a double cannot hold.
Error inexact_integer(const Shard& shard, int64_t row);

}  // namespace hpctrain::data
