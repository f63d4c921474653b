#pragma once

#include <string_view>

#include "io/data/index/survey.hpp"
#include "io/data/selections/selected.hpp"

namespace hpctrain::data {

struct SurveyOptions {
  std::string_view key;       ///< the setting that has the selection
  std::string_view captures;  ///< of the match
  int64_t most_places = 0;
  bool with_labels = false;
};

/// Finds a selection in a file and adds it to `part`, with its array unless an earlier selection has the same.
void survey_selection(const SurveyedFile& file, const Selection& selection, const SurveyOptions& options,
                      FilePart& part);

}  // namespace hpctrain::data
