#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/data/selections/field_list.hpp"
#include "io/data/selections/selected.hpp"

namespace hpctrain::data {

/// A selection of one part, with a letter from NTCDHW for each of its axes. Several axes may be channels.
struct LetteredAxes {
  static constexpr char dropped = ' ';

  /// The product of the sizes of the axes with that letter. It is 1 if there are none.
  int64_t size(char letter) const;
  bool has(char letter) const { return letters.find(letter) != std::string::npos; }
  /// Null if it has no such axis.
  const SelectedAxis* axis(char letter) const;
  /// Whether it differs from one sample to the next.
  bool varies() const { return has('N') || is_timed() || selected->is_stacked || is_matched; }
  bool is_timed() const { return has('T') || is_one_time; }

  const Selected* selected = nullptr;
  std::string letters;
  bool is_one_time = false;  ///< whether its file is one step of a series, by a scalar coordinate
  bool is_matched = false;   ///< whether it has a wildcard
};

/// Finds the axes of each selection: as stated, by its attributes, by its dimensions or by its shape. Later parts are
/// read as the first was, and that as the training files were.
class AxesResolver {
 public:
  AxesResolver(const FieldList& list, const config::DataSettings& settings);

  /// Throws, saying what to set, where they are in doubt.
  std::vector<LetteredAxes> resolve(const FilePart& part);
  /// Those of the first part, as DataAxes::selections has them.
  const std::map<std::string, std::vector<config::SelectionAxes>>& resolved() const { return known_; }

 private:
  const FieldList& list_;
  bool has_windows_;
  std::map<std::string, std::vector<config::SelectionAxes>> known_;
  bool has_first_ = false, has_warned_ = false;
};

}  // namespace hpctrain::data
