#pragma once

#include <vector>

#include "core/feedback.hpp"
#include "io/data/selections/composition.hpp"

// Which channels a field has, and which of a forecast's inputs its targets continue.

namespace hpctrain::data {

/// One channel of a selection.
struct Channel {
  size_t selection = 0;
  int64_t index = 0;
};
using Channels = std::vector<Channel>;

/// All that a field's selections have, or those of them that `kept` lists. Throws ExitCode::bad_config if it lacks one.
Channels channels_of(const Sources& sources, const FieldSpec& field, const std::vector<int64_t>& kept = {});

/// Appends slots for the channels, which lie that many steps after the anchor.
void add_slots(const Sources& sources, std::span<const Channel> channels, int64_t delay, FieldLayout& layout);

/// A channel of an input with its history.
struct InputChannel {
  int64_t kept = 0;              ///< among the channels that `mean` counts
  std::optional<int64_t> newer;  ///< the input channel of its next step, unless it is the newest or is static
  bool is_timed = false;
};

/// Appends the slots of an input whose last step has that delay. Each selection with time gives its oldest step first.
std::vector<InputChannel> add_history(const Sources& sources, const Channels& kept, const config::Forecast& forecast,
                                      int64_t delay, FieldLayout& layout);

/// Returns DataAxes::continued. Channels match if they are the same values of one dataset, however they were written.
std::vector<int64_t> find_continued(const Sources& sources, const Channels& inputs, const Channels& targets);

/// Returns the kept channels that change with time and that no target continues.
std::vector<int64_t> find_forcing(const Sources& sources, const Channels& inputs,
                                  const std::vector<int64_t>& continued);

/// `fills` has one for each kept channel, or none.
Feedback make_feedback(const std::vector<InputChannel>& channels, const std::vector<int64_t>& continued,
                       const std::vector<int64_t>& forcing, const config::DataSettings& settings,
                       const std::vector<double>& fills);

}  // namespace hpctrain::data
