#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/config/raw_config.hpp"
#include "io/config/sweep/draws.hpp"
#include "io/config/syntax/ini.hpp"

namespace hpctrain::config {

/// A value that its key takes.
struct Choice {
  Entry entry;       ///< in the key's own section
  std::string text;  ///< as `to_ini` would write it
};

/// A parsed line of [sweep]. It has either choices or a distribution.
struct SweptKey {
  Entry line;  ///< whose key is as in "optimizer.lr"
  std::vector<Choice> choices;
  std::optional<Distribution> distribution;

  /// The line's value, in a form that means the same from any folder and in any environment.
  std::string resolved() const;
};

/// Checks each value against its key. Throws ExitCode::bad_config.
SweptKey read_swept_key(const RawConfig::Swept& swept);

}  // namespace hpctrain::config
