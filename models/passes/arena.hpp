#pragma once

#include <cstddef>
#include <vector>

namespace hpctrain::models::passes {

/// A buffer that is needed from step `first` to step `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
};

struct ArenaLayout {
  std::vector<size_t> offsets;
  size_t bytes = 0;
};

/// Aligned offsets at which buffers that are needed at the same time do not overlap.
ArenaLayout pack_arena(const std::vector<Lifetime>& buffers);

}  // namespace hpctrain::models::passes
