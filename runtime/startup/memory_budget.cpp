#include "runtime/startup/memory_budget.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"

namespace hpctrain::startup {

namespace {

// The margin is kept free, as libraries load kernels, and NCCL may connect again, after the plan is allocated.
size_t margin_of(size_t free) { return std::min<size_t>(free / 16, size_t{1} << 30); }

}  // namespace

size_t FreeMemory::steadied(size_t now) {
  if (first_ == 0) first_ = now;
  return now < first_ && first_ - now <= margin_of(first_) / 2 ? first_ : now;
}

MemoryBudget::MemoryBudget(const models::Device& device, size_t free_here, cluster::MpiGroup& ranks)
    : device_name_(device.name()) {
  const std::vector<size_t> free = cluster::gather_values(ranks, free_here);
  const auto fullest = std::ranges::min_element(free);
  fullest_rank_ = ranks.members()[fullest - free.begin()];
  free_ = *fullest;
  bytes_ = free_ - margin_of(free_);
}

int64_t MemoryBudget::scale_down(int64_t count, size_t need, size_t fixed) const {
  const double unscaled = fixed;
  return static_cast<int64_t>(count * (bytes_ - unscaled) / (need - unscaled));
}

std::string MemoryBudget::shortage(size_t need, const std::string& work) const {
  return fmt::format("the model needs {} for {}, but rank {}'s {} has {} free", format_bytes(need + free_ - bytes_),
                     work, fullest_rank_, device_name_, format_bytes(free_));
}

}  // namespace hpctrain::startup
