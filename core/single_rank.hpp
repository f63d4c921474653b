#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/aligned_memory.hpp"
#include "core/services.hpp"

namespace hpctrain {

/// The group of a process that works alone.
class SingleRank : public RankGroup {
 public:
  int rank() const override { return 0; }
  int size() const override { return 1; }
  std::vector<std::string> all_gather(std::string_view mine) override { return {std::string(mine)}; }
  std::string broadcast(std::string_view bytes) override { return std::string(bytes); }
  void barrier() override {}
  NodeMemory share_memory(size_t bytes) override { return {allocate_aligned(bytes)}; }
};

}  // namespace hpctrain
