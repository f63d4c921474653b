#pragma once

#include <string>
#include <vector>

#include "io/hdf5/library.hpp"
#include "io/tools/inspect/contents.hpp"

// Callers hold the Lock. Both throw hdf5::Failure.

namespace hpctrain::tools {

DatasetFacts read_dataset_facts(hid_t dataset);

/// The other files that hold its values, as it names them.
std::vector<std::string> value_files(hid_t dataset);

}  // namespace hpctrain::tools
