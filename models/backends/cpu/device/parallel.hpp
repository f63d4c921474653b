#pragma once

#include <algorithm>
#include <cstdint>

#include "core/shape.hpp"
#include "models/backends/cpu/device/vectors.hpp"

// Work is cut into tasks by its size alone, and sums over tasks are taken in order, so the bits of these loops depend
// neither on timing nor on the number of threads.

namespace hpctrain::models::cpu {

/// Elements enough to be worth handing to another thread.
inline constexpr int64_t task_elements = 32768;

namespace detail {
void run_tasks(int64_t count, void (*run)(const void* body, int64_t task), const void* body);
}

/// Calls `body(task)` for each task below `count`, on the device's threads. `body` must not throw. Its subnormal
/// results become zero: decaying moments would settle among them, and some CPUs take a hundred times as long there.
template <typename Body>
void for_each_task(int64_t count, const Body& body) {
  detail::run_tasks(
      count, [](const void* erased, int64_t task) { (*static_cast<const Body*>(erased))(task); }, &body);
}

/// Likewise, with `body` compiled for this CPU's vectors.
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
