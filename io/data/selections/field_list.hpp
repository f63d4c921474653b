#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/batch.hpp"
#include "io/data/dataset.hpp"
#include "io/data/selections/selection.hpp"

namespace hpctrain::data {

/// The selections of one key.
struct FieldSpec {
  FieldRole role{};
  std::string section;
  std::string key;  ///< as in "data.input", whichever split it is read for
  std::string text;
  size_t first = 0, count = 0;  ///< among the list's selections
};

struct ListedSelection {
  Selection selection;
  size_t field = 0;
  std::optional<std::string> axes;  ///< as stated
  bool is_with_targets = false;     ///< whether it is in the files of the targets
};

/// What a split reads from each of its files. The first field is the input, and the second the target if there is one.
struct FieldList {
  const FieldSpec* find(FieldRole role, const std::string& section = "") const;
  const FieldSpec& field_of(size_t selection) const { return fields[selections[selection].field]; }
  std::string axes_key(size_t selection) const { return field_of(selection).key + "_axes"; }

  std::vector<std::string> files, target_files;  ///< paired
  std::vector<FieldSpec> fields;
  std::vector<ListedSelection> selections;
};

/// Whether the samples are more than the rows of one dataset of inputs and one of targets. Both splits get one answer.
/// All ranks call these two.
bool needs_selections(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                      const ReadingOptions& options);

/// Without `with_targets` it leaves out the weights and all targets, but for a forecast's if the weights do not say how
/// those continue the inputs.
FieldList list_fields(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                      const ReadingOptions& options);

}  // namespace hpctrain::data
