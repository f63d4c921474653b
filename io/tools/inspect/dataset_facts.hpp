#pragma once

#include <string>
#include <vector>

#include "io/hdf5/library.hpp"
#include "io/tools/inspect/contents.hpp"

// Callers hold the Lock. All throw hdf5::Failure.

namespace hpctrain::tools {

DatasetFacts read_dataset_facts(hid_t dataset);

/// The attributes of a dataset or a group that are one finite number.
std::map<std::string, double> read_single_numbers(hid_t object);

/// The other files that hold its values, as it names them.
std::vector<std::string> value_files(hid_t dataset);

}  // namespace hpctrain::tools
