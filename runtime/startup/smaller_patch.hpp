#pragma once

#include <functional>

#include "core/error.hpp"
#include "io/config/settings.hpp"
#include "models/plan/task.hpp"

namespace hpctrain::startup {

/// Returns `shortage` with the advice of a data.patch that `fits`, if the model has an output for each position and
/// such a patch is found. It tries the same ones on all ranks, so `fits` may be collective.
Error with_patch_that_fits(const Error& shortage, const models::Task& task, const config::ModelSettings& model,
                           const std::function<bool(const models::Task&)>& fits);

}  // namespace hpctrain::startup
