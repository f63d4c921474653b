#pragma once

#include <string>
#include <vector>

#include "io/data/dataset.hpp"
#include "io/data/index/stored_array.hpp"

namespace hpctrain::data {

struct ArrayPair {
  StoredArray input;
  StoredArray target;   ///< blank if no targets were asked for
  bool opened = false;  ///< rather than found in the cache

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.input, self.target, self.opened);
  }
};

/// What messages call the list of a split's files.
std::string source_name(Split split, const ReadingOptions& options);

Error no_samples(const config::DataSettings& settings, Split split, const ReadingOptions& options);

// All ranks call these two, and rank 0 expands the patterns. `found` may be null.
std::vector<std::string> find_files(const std::vector<std::string>& patterns, const std::string& key,
                                    const FoundFiles* found, RankGroup& ranks);
/// The files of the inputs, and those of their targets.
using PairedFiles = std::pair<std::vector<std::string>, std::vector<std::string>>;
PairedFiles find_paired_files(const config::DataSettings& settings, Split split, bool with_targets, RankGroup& ranks,
                              const ReadingOptions& options);

/// Surveys the arrays of a split's files, without comparing them. All ranks call it, and get all of them.
std::vector<ArrayPair> survey_split(const config::DataSettings& settings, Split split, bool with_targets,
                                    RankGroup& ranks, const ReadingOptions& options);

}  // namespace hpctrain::data
