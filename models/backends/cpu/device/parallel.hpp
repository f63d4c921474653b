#pragma once

#include <algorithm>
#include <cstdint>

#include "core/shape.hpp"
#include "models/backends/cpu/device/vectors.hpp"

// Work is cut into tasks by its size alone, and partial results are added in task order, so the bits of these loops
// depend neither on timing nor on the number of threads.

namespace hpctrain::models::cpu {

/// This many elements are worth handing to another thread.
inline constexpr int64_t task_elements = 32768;

namespace detail {
void run_tasks(int64_t count, void (*run)(const void* body, int64_t task), const void* body);
}

/// Calls `body(task)` for each task below `count`, on the device's threads. `body` must not throw. Subnormal results
/// are flushed to zero, since decaying moments would become subnormal, and some CPUs are then a hundred times slower.
template <typename Body>
void for_each_task(int64_t count, const Body& body) {
  detail::run_tasks(
      count, [](const void* erased, int64_t task) { (*static_cast<const Body*>(erased))(task); }, &body);
}

/// Works like `for_each_task`, with `body` compiled for this CPU's vectors.
template <typename Body>
void for_each_vectorised(int64_t count, const Body& body) {
  for_each_task(count, [&](int64_t task) { vectorised([&] { body(task); }); });
}

/// Calls `body(begin, end)`, vectorised, for consecutive blocks that cover `count` items.
template <typename Body>
void for_each_block(int64_t count, int64_t block, const Body& body) {
  for_each_vectorised(ceil_div(count, block),
                      [&](int64_t task) { body(task * block, std::min(count, (task + 1) * block)); });
}

/// How many items of `elements` each make a task.
inline int64_t items_in_task(int64_t elements) { return ceil_div(task_elements, elements); }

}  // namespace hpctrain::models::cpu
