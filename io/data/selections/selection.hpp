#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The syntax of selections, which docs/selections.md describes. Nothing here looks at a file.

namespace hpctrain::data {

/// What stands between two commas in a selection's brackets.
struct Index {
  enum class Kind { integer, slice, list, ellipsis };

  Kind kind = Kind::slice;
  std::optional<int64_t> start, stop, step;  ///< of a slice
  std::vector<int64_t> numbers;              ///< of an integer or a list
  /// Where it goes by the values of a coordinate, these take the place of `numbers`.
  std::string dimension;
  std::vector<std::string> values;
};

struct Selection {
  std::string text;  ///< as it was written
  std::string dataset;
  std::string field;  ///< of a compound type
  std::string attribute;
  std::vector<Index> indices;
  bool is_cosine = false;  ///< of values in degrees
  size_t wildcards = 0;    ///< in `dataset`
};

/// A dataset of that very name.
inline Selection plain_selection(const std::string& name) { return {name, name}; }

/// Whether the text could be anything but a dataset's name.
bool has_selection_syntax(std::string_view text);

/// Splits at the commas that are outside brackets and quotes, and trims the items.
std::vector<std::string> split_selections(std::string_view list);

/// Throws ExitCode::bad_config, with the place marked. `key` is the setting that has the text.
Selection parse_selection(const std::string& text, std::string_view key);

}  // namespace hpctrain::data
