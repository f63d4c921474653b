#pragma once

#include <string>
#include <vector>

#include "io/data/selections/picks.hpp"

// Changing the members of these types needs a new version in part_survey.cpp.

namespace hpctrain::data {

/// One axis of what a selection names, before its indices apply.
struct SelectedAxis {
  Pick pick;
  Dimension dimension;              ///< with the coordinates and times of the picked indices alone
  char letter = 0;                  ///< if the file's attributes give one
  std::vector<std::string> labels;  ///< the picked values of its coordinate, in a split's first file and if few

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.pick, self.dimension, self.letter, self.labels);
  }
};

/// What a selection is in one file.
struct Selected {
  size_t array = 0;  ///< in its FilePart
  /// Those of the dataset or attribute, and then any of a compound type's field. A stack's first is not among them.
  std::vector<SelectedAxis> axes;
  bool is_stacked = false;
  // Of a field: where it lies in a record, and its own axes.
  uint32_t field_offset = 0;
  std::vector<int64_t> field_shape;
  StoredType type;  ///< of its numbers
  std::string units, long_name;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.array, self.axes, self.is_stacked, self.field_offset, self.field_shape, self.type, self.units,
            self.long_name);
  }
};

/// A file, or with wildcards some of its matches, each of which counts as a file. Matches that are stored alike are
/// stacked: their datasets become the chunks of one array, so that a million take little memory.
struct FilePart {
  int64_t file = 0;  ///< its place in the split's list
  std::vector<StoredArray> arrays;
  std::vector<Selected> selected;  ///< for each selection of each field
  int64_t matches = 1;
  /// What the wildcards stand for, with a slash between those of one match and a zero byte after each match.
  std::string captures;

  const StoredArray& array_of(size_t selection) const { return arrays[selected[selection].array]; }
  /// Returns those of one match. It takes time in proportion to its number.
  std::string_view captures_of(int64_t match) const {
    size_t start = 0;
    for (; match > 0; --match) start = captures.find('\0', start) + 1;
    return captures.c_str() + start;
  }

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.file, self.arrays, self.selected, self.matches, self.captures);
  }
};

}  // namespace hpctrain::data
