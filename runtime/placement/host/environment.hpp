#pragma once

#include <map>
#include <string>

#include "runtime/placement/facts.hpp"

namespace hpctrain::placement {

using Variables = std::map<std::string, std::string>;

Variables process_variables();

/// What `variables` mean to a rank on `host`, in a job whose rank 0 is on `first_host`.
Environment read_environment(const Variables& variables, const std::string& host, const std::string& first_host);

}  // namespace hpctrain::placement
