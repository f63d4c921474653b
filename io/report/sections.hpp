#pragma once

#include <filesystem>
#include <vector>

#include "io/output/attempts.hpp"
#include "io/output/slices.hpp"
#include "io/report/drawing/layout.hpp"
#include "io/report/run_files.hpp"

// What the pages of runs and of sweeps share, the confusion matrix and the slices. A section with nothing to show is
// empty.

namespace hpctrain::report {

/// Fills in the state and the remark from how the last attempt ended, and adds the time taken and the ranks.
void describe_attempts(const std::vector<output::Attempt>& attempts, Heading& heading);

Markup restarts_section(const std::vector<output::Attempt>& attempts);
Markup time_section(const std::vector<output::Attempt>& attempts);
/// The GPUs' names come from the attempts.
Markup placement_section(const std::vector<PlacedRank>& ranks, const GpuLoads& gpus,
                         const std::vector<output::Attempt>& attempts);
Markup confusion_section(const Confusion& confusion);
Markup errors_section(const output::Slices& slices);
Markup slices_section(const output::Slices& slices);
Markup settings_section(const std::filesystem::path& file);

}  // namespace hpctrain::report
