#pragma once

#include <string>

#include "models/plan/plan.hpp"

namespace hpctrain::models {

/// Each program as a table: its steps, their operands and where those lie. `graph` is the one that the front end made.
std::string list_plan(const Plan& plan, const Graph& graph);

}  // namespace hpctrain::models
