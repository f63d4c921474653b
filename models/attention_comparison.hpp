#pragma once

#include <optional>
#include <string>

#include "models/compiled_plan.hpp"

namespace hpctrain::models {

/// Why a device's fused attention cannot be used.
struct AttentionFault {
  bool is_refusal = false;  ///< whether the library only has no plan for it, which is no sign of a defect
  std::string detail;
};

/// Whether the plan has steps of fused attention. That is the same on all ranks.
bool has_fused_attention(const Plan& plan);

/// Runs each distinct library graph for attention once, at each size of pass, and compares it with the composed form on
/// the same device. Call it before an Engine takes the memory. It involves no other rank.
std::optional<AttentionFault> compare_fused_attention(const CompiledPlan& compiled, bool deterministic, Device& device,
                                                      Waiter& waiter);

}  // namespace hpctrain::models
