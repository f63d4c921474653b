#pragma once

#include <string>
#include <utility>

#include "core/error.hpp"
#include "io/config/syntax/ini.hpp"

namespace hpctrain::config {

/// An unknown key that is near a known one.
struct MisspeltKey : Error {
  MisspeltKey(const Error& fault, const std::string& suggestion, Entry meant)
      : Error(fault.code(), fault.what(), suggestion + " " + fault.advice()),
        plain(fault),
        corrected(std::move(meant)) {}

  Error plain;  ///< without the suggestion
  Entry corrected;
};

/// Spells the entry's key as the table does; a layer keeps its letter case. If its section cannot take that key, throws
/// ExitCode::bad_config, perhaps as a MisspeltKey.
void identify_key(Entry& entry);

/// Whether it is a line of [sweep] that varies a key of another section.
bool is_swept(const Entry& entry);
/// Converts such a line into an entry of the section whose key it varies.
Entry varied_entry(Entry swept);

}  // namespace hpctrain::config
