#pragma once

#include <string>
#include <vector>

#include "io/data/selections/field_list.hpp"
#include "io/data/selections/selected.hpp"

namespace hpctrain::data {

struct PartSurvey {
  std::vector<FilePart> parts;  ///< in the order of the files and their matches
  bool opened_any = false;      ///< rather than found all in the index file
  /// On rank 0, what to write to the index file, if that would spare a restart much work.
  std::string unsaved_index;
};

/// Finds each selection in each file. All ranks call it, share the work and get all the parts.
PartSurvey survey_parts(const FieldList& list, config::Conventions conventions, RankGroup& ranks,
                        const ReadingOptions& options);

}  // namespace hpctrain::data
