#include "io/data/selections/forecast_channels.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/text.hpp"
#include "io/data/axes.hpp"

namespace hpctrain::data {
namespace {

const LetteredAxes& first_axes(const Sources& sources, size_t selection) { return sources.at(0, selection).axes; }

/// The same for any two ways to write one channel.
struct ChannelIdentity {
  std::string path, field;
  std::vector<std::vector<IndexRun>> indices;

  bool operator==(const ChannelIdentity&) const = default;
};

ChannelIdentity identity_of(const Sources& sources, const Channel& channel) {
  const Selection& written = sources.list.selections[channel.selection].selection;
  const LetteredAxes& axes = first_axes(sources, channel.selection);
  ChannelIdentity identity{
      (std::filesystem::path("/") / written.dataset).lexically_normal().string() + "@" + written.attribute,
      written.field};
  int64_t inner = axes.size('C');
  for (size_t axis = 0; axis < axes.letters.size(); ++axis) {
    const Pick& pick = axes.selected->axes[axis].pick;
    if (axes.letters[axis] == 'C') inner /= pick.size();
    const bool is_one = axes.letters[axis] == 'C' || pick.size() == 1;
    identity.indices.push_back(is_one ? std::vector{IndexRun{pick.at(channel.index / inner % pick.size())}}
                                      : pick.runs);
  }
  return identity;
}

double one_of(const std::vector<double>& values, size_t channel, double neutral) {
  return values.empty() ? neutral : values.at(values.size() > 1 ? channel : 0);
}

}  // namespace

Channels channels_of(const Sources& sources, const FieldSpec& field, const std::vector<int64_t>& kept) {
  Channels all;
  for (size_t selection = field.first; selection < field.first + field.count; ++selection) {
    for (int64_t index = 0, count = first_axes(sources, selection).size('C'); index < count; ++index)
      all.push_back({selection, index});
  }
  if (kept.empty()) return all;
  Channels chosen;
  for (const int64_t channel : kept) {
    if (channel >= std::ssize(all)) {
      throw Error(ExitCode::bad_config,
                  fmt::format("`channels` names channel {}, but {} = {} has {}", channel, field.key, field.text,
                              counted(std::ssize(all), "channel")),
                  "Channels count from 0, each once however long the history.");
    }
    chosen.push_back(all[channel]);
  }
  return chosen;
}

void add_slots(const Sources& sources, std::span<const Channel> channels, int64_t delay, FieldLayout& layout) {
  while (!channels.empty()) {
    const auto [selection, index] = channels.front();
    const int64_t all = first_axes(sources, selection).size('C');
    int64_t in_order = 0;
    while (in_order < std::min(all, std::ssize(channels)) && channels[in_order].selection == selection &&
           channels[in_order].index == in_order)
      ++in_order;
    const int64_t count = in_order == all ? all : 1;
    layout.slots.push_back(
        {selection, delay, in_order == all ? std::nullopt : std::optional(index), layout.channels, count});
    layout.channels += count;
    channels = channels.subspan(count);
  }
}

std::vector<InputChannel> add_history(const Sources& sources, const Channels& kept, const config::Forecast& forecast,
                                      int64_t delay, FieldLayout& layout) {
  std::vector<InputChannel> channels;
  for (int64_t first = 0, end = 0; first < std::ssize(kept); first = end) {
    while (end < std::ssize(kept) && kept[end].selection == kept[first].selection) ++end;
    const bool is_timed = first_axes(sources, kept[first].selection).is_timed();
    for (int64_t age = is_timed ? forecast.history - 1 : 0; age >= 0; --age) {
      add_slots(sources, std::span(kept).subspan(first, end - first), delay - age * forecast.stride(), layout);
      for (int64_t one = first; one < end; ++one)
        channels.push_back({one, age > 0 ? std::optional(std::ssize(channels) + end - first) : std::nullopt, is_timed});
    }
  }
  return channels;
}

std::vector<int64_t> find_continued(const Sources& sources, const Channels& inputs, const Channels& targets) {
  std::vector<ChannelIdentity> identities;
  for (const Channel& input : inputs) identities.push_back(identity_of(sources, input));
  std::vector<int64_t> continued;
  for (const Channel& target : targets) {
    const ChannelIdentity identity = identity_of(sources, target);
    if (std::ranges::count(identities, identity) > 1) {
      throw Error(ExitCode::bad_config,
                  fmt::format("data.input has a channel of the target {} twice",
                              sources.list.selections[target.selection].selection.text),
                  "Name it once. For earlier steps there is data.history.");
    }
    const auto found = std::ranges::find(identities, identity);
    const bool continues = found != identities.end() && first_axes(sources, target.selection).is_timed();
    continued.push_back(continues ? found - identities.begin() : -1);
  }
  return continued;
}

std::vector<int64_t> find_forcing(const Sources& sources, const Channels& inputs,
                                  const std::vector<int64_t>& continued) {
  std::vector<int64_t> forcing;
  for (int64_t kept = 0; kept < std::ssize(inputs); ++kept) {
    if (first_axes(sources, inputs[kept].selection).is_timed() && std::ranges::count(continued, kept) == 0)
      forcing.push_back(kept);
  }
  return forcing;
}

Feedback make_feedback(const std::vector<InputChannel>& channels, const std::vector<int64_t>& continued,
                       const std::vector<int64_t>& forcing, const config::DataSettings& settings,
                       const std::vector<double>& fills) {
  Feedback feedback;
  for (int64_t place = 0; place < std::ssize(channels); ++place) {
    const InputChannel& channel = channels[place];
    const int64_t output = std::ranges::find(continued, channel.kept) - continued.begin();
    const int64_t forced =
        output < std::ssize(continued) ? 0 : std::ranges::find(forcing, channel.kept) - forcing.begin();
    feedback.sources.push_back(static_cast<int32_t>(
        channel.is_timed ? channel.newer.value_or(std::ssize(channels) + output + forced) : place));
  }
  const InputTransform& transform = settings.transform;
  for (size_t output = 0; output < continued.size(); ++output) {
    // An output that continues no input is never gathered, so any channel's numbers serve for it.
    const auto input = static_cast<size_t>(std::max<int64_t>(continued[output], 0));
    const double mean = one_of(settings.target_mean, output, 0), deviation = one_of(settings.target_std, output, 1);
    if (!fills.empty()) feedback.fill.push_back(static_cast<float>((fills[input] - mean) / deviation));
    double factor = transform.scale * deviation, offset = transform.scale * mean;
    const double late_factor = 1 / one_of(transform.std, input, 1),
                 late_offset = -one_of(transform.mean, input, 0) * late_factor;
    if (transform.function == InputFunction::log1p) {
      feedback.late_factor.push_back(static_cast<float>(late_factor));
      feedback.late_offset.push_back(static_cast<float>(late_offset));
    } else {
      factor *= late_factor;
      offset = offset * late_factor + late_offset;
    }
    feedback.factor.push_back(static_cast<float>(factor));
    feedback.offset.push_back(static_cast<float>(offset));
  }
  return feedback;
}

}  // namespace hpctrain::data
