#pragma once

#include <filesystem>

namespace hpctrain::report {

/// Draws what the folder of a run or a sweep holds just now as its report.html, whole or not at all, and returns that
/// file. It needs no lease, so a job may be writing there. Throws ExitCode::bad_data if the folder holds neither, and
/// ExitCode::cannot_write.
std::filesystem::path write_report(const std::filesystem::path& dir);

}  // namespace hpctrain::report
