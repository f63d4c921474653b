#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "models/backends/device.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain::startup {

/// Steadies the readings of free memory between a sweep's trials. Kernels that earlier trials loaded stay in memory,
/// but must not change a later trial's pass size, so a small drop is ignored.
class FreeMemory {
 public:
  size_t steadied(size_t now);

 private:
  size_t first_ = 0;
};

/// The memory that a plan may use. It is the minimum over the ranks, so that all choose the same sizes.
class MemoryBudget {
 public:
  /// All ranks call it.
  MemoryBudget(const models::Device& device, size_t free_here, cluster::MpiGroup& ranks);

  size_t bytes() const { return bytes_; }
  /// How many samples may fit, given that `count` of them need `need` bytes, of which `fixed` do not depend on them.
  int64_t scale_down(int64_t count, size_t need, size_t fixed) const;
  /// Returns the text for an out-of-memory Error. `work` completes "the model needs 1 GiB for ...".
  std::string shortage(size_t need, const std::string& work) const;

 private:
  std::string device_name_;
  int fullest_rank_ = 0;
  size_t free_ = 0;
  size_t bytes_ = 0;
};

/// Returns the largest count from 0 to `most` for which `fits` holds. `fits` must be monotonic.
template <typename Fits>
int64_t largest_count(int64_t most, Fits fits) {
  if (fits(most)) return most;
  int64_t good = 0;
  for (int64_t bad = most; bad - good > 1;) {
    const int64_t middle = good + (bad - good) / 2;
    (fits(middle) ? good : bad) = middle;
  }
  return good;
}

}  // namespace hpctrain::startup
