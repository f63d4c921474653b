#pragma once

#include "io/config/ini.hpp"

namespace hpctrain::config {

/// Spells the entry's key as the table does; a layer keeps its letter case. If its section cannot take that key, throws
/// ExitCode::bad_config with the nearest name.
void identify_key(Entry& entry);

/// Whether it is a line of [sweep] that varies a key of another section.
bool is_swept(const Entry& entry);
/// That line as an entry of the other section.
Entry varied_entry(Entry swept);

}  // namespace hpctrain::config
