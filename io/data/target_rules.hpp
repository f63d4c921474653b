#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>

#include "core/options.hpp"

namespace hpctrain::data {

/// What stored labels were seen, apart from the ignored one.
struct LabelSurvey {
  double least = std::numeric_limits<double>::infinity();
  double greatest = -std::numeric_limits<double>::infinity();
  bool only_0_and_255 = true;

  bool is_empty() const { return least > greatest; }
  bool is_constant() const { return least == greatest; }
  bool is_0_and_255() const { return only_0_and_255 && greatest == 255; }

  void add(const LabelSurvey& more) {
    least = std::min(least, more.least);
    greatest = std::max(greatest, more.greatest);
    only_0_and_255 = only_0_and_255 && more.only_0_and_255;
  }
};

/// How targets are delivered, and which values they may hold.
struct TargetRules {
  /// The constructor is implicit, since a kind alone is enough for targets that no loss will see.
  TargetRules(TargetKind delivered) : kind(delivered) {}
  explicit TargetRules(const LossOptions& given)
      : loss(given),
        kind(loss.target_kind()),
        ignore_index(loss.ignore_index),
        may_ignore(kind == TargetKind::labels),
        probabilities(loss.kind == LossKind::bce) {}

  LossOptions loss;
  TargetKind kind;
  std::optional<int64_t> ignore_index;  ///< it, and labels that are marked as missing, become `ignored_label`
  bool may_ignore = false;              ///< whether the loss takes an `ignore_index`
  bool probabilities = false;           ///< whether values must lie from 0 to 1
  bool are_weights = false;             ///< none of which may be missing
  bool allows_nan = false;              ///< whether NaN is missing even where nothing marks it
};

}  // namespace hpctrain::data
