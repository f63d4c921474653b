#pragma once

#include <string>

#include "io/output/output_folder.hpp"
#include "io/report/drawing/markup.hpp"
#include "io/sweep/sweep_state.hpp"

namespace hpctrain::report {

Markup run_page(const output::OutputFolder& folder, const std::string& name);
/// `sweep` is as SweepFolder reads it: it has trials, each with a value for every key.
Markup sweep_page(const output::OutputFolder& folder, const std::string& name, const sweep::SweepState& sweep);

}  // namespace hpctrain::report
