#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "models/backends/device.hpp"
#include "runtime/cluster/mpi_group.hpp"

namespace hpctrain::startup {

/// Readings of a device's free memory before each of several runs. The kernels that earlier runs loaded stay in memory,
/// but must not give a later one other passes than it would have alone, so a small loss is passed over.
class FreeMemory {
 public:
  size_t steadied(size_t now);

 private:
  size_t first_ = 0;
};

/// What a plan may take of the fullest device. It is the same on every rank, so all reach the same sizes.
class MemoryBudget {
 public:
  /// All ranks call it.
  MemoryBudget(const models::Device& device, size_t free_here, cluster::MpiGroup& ranks);

  size_t bytes() const { return bytes_; }
  /// How many samples may fit, given that `count` of them need `need` bytes, of which `fixed` do not depend on them.
  int64_t scale_down(int64_t count, size_t need, size_t fixed) const;
  /// The problem, for an Error. `work` completes "the model needs 1 GiB for ...".
  std::string shortage(size_t need, const std::string& work) const;

 private:
  std::string device_name_;
  int fullest_rank_ = 0;
  size_t free_ = 0;
  size_t bytes_ = 0;
};

/// The largest count from 0 to `most` that `fits`, which holds up to some count and not beyond.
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
