#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

// The framing of an event file. A record is its length and then its bytes, each followed by a masked CRC32C.

namespace hpctrain::output {

void write_tf_record(std::ostream& file, std::string_view bytes);

/// Returns nothing at the end of the file, and at a record that is damaged or cut short.
std::optional<std::string> read_tf_record(std::istream& file);

}  // namespace hpctrain::output
