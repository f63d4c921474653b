#pragma once

#include <new>

#include "core/services.hpp"

namespace hpctrain {

/// Ordinary host memory, not initialised.
inline Memory allocate_aligned(size_t bytes) {
  constexpr std::align_val_t alignment{memory_alignment};
  return {static_cast<std::byte*>(::operator new(bytes, alignment)),
          [](std::byte* block) { ::operator delete(block, alignment); }};
}

}  // namespace hpctrain
