#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "tests/gpusim/device/context.hpp"

namespace gpusim {

/// A NaN in every floating-point type, and -1 in every signed integer.
constexpr int poison_byte = 0xFF;

/// Device memory: aligned to 256 bytes, poisoned, between guard pages, and unreadable outside stream work.
/// Null if it does not fit.
void* allocate_device(Context& context, std::size_t bytes);
bool free_device(void* pointer);

/// Every allocation. Only stream work may touch them.
std::vector<std::span<float>> device_memory_as_floats();

void pin(void* pointer, std::size_t bytes);
/// The size of the range that was pinned there, or 0 if there is none.
std::size_t unpin(void* pointer);

enum class Place { pageable, pinned, device };

/// Finds where a range lies. It is a violation, blamed on `what`, if it runs off the end of its allocation.
Place place_of(const void* pointer, std::size_t bytes, const char* what);

/// It is a violation unless the GPU of `context` can reach the whole range.
void require_reachable(const Context& context, const void* pointer, std::size_t bytes, const char* what);

inline bool overlap(const void* a, std::size_t a_bytes, const void* b, std::size_t b_bytes) {
  return a < static_cast<const char*>(b) + b_bytes && b < static_cast<const char*>(a) + a_bytes;
}

/// Begins one piece of stream work, on which faults are then blamed. Memory stays accessible until `close_memory`.
void begin_work(const char* name);
void end_work();
void close_memory();

}  // namespace gpusim
