#pragma once

#include <cstdint>
#include <optional>

#include "core/options.hpp"

namespace hpctrain {

/// What stored labels were seen, apart from the ignored one. A later value outweighs an earlier one.
enum class LabelSurvey { nothing, zeros, zeros_and_255, others };

/// How targets are delivered, and which values they may hold.
struct TargetRules {
  /// Implicit, since a kind alone is enough for targets that no loss will see.
  TargetRules(TargetKind delivered) : kind(delivered) {}
  explicit TargetRules(const LossOptions& loss)
      : kind(loss.target_kind()),
        ignore_index(loss.ignore_index),
        may_ignore(loss.kind == LossKind::cross_entropy),
        probabilities(loss.kind == LossKind::bce) {}

  TargetKind kind;
  std::optional<int64_t> ignore_index;  ///< it, and labels that netCDF marks as missing, become `ignored_label`
  bool may_ignore = false;              ///< whether the loss takes an `ignore_index`
  bool probabilities = false;           ///< whether values must lie from 0 to 1
};

}  // namespace hpctrain
