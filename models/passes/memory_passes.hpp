#pragma once

#include <vector>

#include "models/plan/plan.hpp"

// The passes over a program. They know of its steps only what those declare as their operands.

namespace hpctrain::models::passes {

/// Sets each buffer's first and last step. The program's output lives to the end.
void find_lifetimes(Program& program, const PassSize& pass);

/// Cuts the reduce buffer into buckets, each ready after the last step that adds to it. It needs the lifetimes.
std::vector<Bucket> place_all_reduces(const Program& training, const TensorLayout& tensors, const StateLayout& state);

/// The size of the arena that `lay_out_arena` would make.
size_t arena_bytes(const Program& program, const PassSize& pass);
void lay_out_arena(Program& program, const PassSize& pass);

}  // namespace hpctrain::models::passes
