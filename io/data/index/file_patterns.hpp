#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace hpctrain::data {

/// Compares runs of digits as numbers and all else as bytes, so that "2" comes before "10".
bool naturally_before(std::string_view left, std::string_view right);

/// Returns the files of each glob(3) pattern in turn, in natural order. `key` names the setting in messages. Throws
/// ExitCode::bad_data if a pattern matches nothing.
std::vector<std::string> expand_patterns(const std::vector<std::string>& patterns, std::string_view key);

/// Caches the results of `expand_patterns`, since listing a large folder is slow.
using FoundFiles = std::map<std::vector<std::string>, std::vector<std::string>>;

}  // namespace hpctrain::data
