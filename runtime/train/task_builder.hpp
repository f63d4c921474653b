#pragma once

#include "io/config/settings.hpp"
#include "models/device.hpp"
#include "models/plan/plan.hpp"
#include "runtime/train/data.hpp"

namespace hpctrain {

/// The model for this data and device, with the targets matched to its output. It replaces `auto` in the settings'
/// outputs and precision by what it chose. All ranks call it.
Task build_task(Settings& settings, Data& data, const Device& device, RankGroup& ranks);

}  // namespace hpctrain
