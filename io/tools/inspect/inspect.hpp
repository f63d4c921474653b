#pragma once

#include <string>
#include <vector>

namespace hpctrain::tools {

struct InspectOptions {
  std::vector<std::string> files;  ///< or globs
};

/// Prints what the HDF5 files hold, and last a `[data]` section that reads them. Throws ExitCode::bad_data if one is
/// damaged or is not HDF5, before it has printed anything.
void inspect(const InspectOptions& options);

}  // namespace hpctrain::tools
