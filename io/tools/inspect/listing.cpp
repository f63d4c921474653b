#include "io/tools/inspect/listing.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.hpp"
#include "io/tools/inspect/task_guess.hpp"

namespace hpctrain::tools {
namespace {

/// Names come from the file, and may hold control codes.
std::string listed_line(size_t indent, std::string text) {
  std::replace_if(
      text.begin(), text.end(), [](unsigned char letter) { return letter < ' ' || letter == 127; }, '?');
  return std::string(indent, ' ') + text + "\n";
}

std::string detail_line(const std::string& text) { return listed_line(6, text); }

std::string describe_facts(const DatasetFacts& facts) {
  std::vector<std::string> parts{(facts.shape.empty() ? "scalar" : data::shape_text(facts.shape)) + " " + facts.type,
                                 facts.layout};
  for (const NamedFilter& filter : facts.filters) parts.push_back(filter.name);
  if (!facts.other_use.empty()) parts.push_back(facts.other_use);
  return join(parts, ", ");
}

std::string describe_moments(const Moments& moments) {
  std::vector<std::string> parts;
  if (moments.count() > 0) {
    parts.push_back(fmt::format("{:g} to {:g}, mean {:g}, std {:g}", moments.least(), moments.greatest(),
                                moments.mean(), moments.deviation()));
  }
  if (moments.not_finite() > 0) parts.push_back(fmt::format("{} NaN, infinite or missing", moments.not_finite()));
  return join(parts, ", ");
}

std::string describe_classes(const std::map<int64_t, int64_t>& classes) {
  constexpr size_t most_listed = 32;
  if (classes.size() > most_listed) {
    const auto [rarest, commonest] = std::minmax_element(
        classes.begin(), classes.end(), [](const auto& left, const auto& right) { return left.second < right.second; });
    return fmt::format("class counts: {} classes, from {} of class {} to {} of class {}", classes.size(),
                       rarest->second, rarest->first, commonest->second, commonest->first);
  }
  std::vector<std::string> counts;
  counts.reserve(classes.size());
  for (const auto& [label, count] : classes) counts.push_back(fmt::format("{}: {}", label, count));
  return "class counts: " + join(counts, ", ");
}

std::string value_lines(const SetDataset& dataset, size_t files, bool labels) {
  constexpr size_t most_channels = 32;
  const Statistics& statistics = *dataset.statistics;
  if (statistics.values() == 0) return detail_line("too large to be measured");
  std::string text;
  if (statistics.sampled || statistics.files < files) {
    text = detail_line(fmt::format("sampled: {}, spread over {} of {}", counted(statistics.values(), "value"),
                                   statistics.files, counted(static_cast<int64_t>(files), "file")));
  }
  text += detail_line("values: " + describe_moments(statistics.all));
  const size_t channels = statistics.channels.size();
  for (size_t channel = 0; channels > 1 && channel < std::min(channels, most_channels); ++channel) {
    text += detail_line(fmt::format("channel {}: {}", channel, describe_moments(statistics.channels[channel])));
  }
  if (channels > most_channels) text += detail_line(fmt::format("and {} more", channels - most_channels));
  return labels ? text + detail_line(describe_classes(statistics.classes)) : text;
}

bool holds_labels(const SetDataset& dataset, const std::optional<Choice>& choice) {
  constexpr size_t few_values = 16;
  const size_t classes = dataset.statistics->classes.size();
  if (classes == 0 || dataset.is_coordinate) return false;
  if (choice && choice->target && choice->target->path == dataset.path)
    return guess_task(*choice).meaning != TargetMeaning::values;
  if (choice && choice->input->path == dataset.path) return false;
  return target_likeness(dataset.path) > 0 || (classes <= few_values && dataset.statistics->values() > 1);
}

std::string member_lines(const Member& member, const FileSet& set, const std::optional<Choice>& choice) {
  if (!member.dataset) return listed_line(2, member.path + "  " + member.note);
  const DatasetFacts& facts = *member.dataset;
  std::string text = listed_line(2, member.path + "  " + describe_facts(facts));
  if (!member.note.empty()) text += detail_line(member.note);
  if (!facts.sources.empty()) text += detail_line("sources: " + join(facts.sources, ", "));
  if (!facts.dimensions.empty()) text += detail_line("dimensions: " + join(facts.dimensions, ", "));
  if (!facts.attributes.empty()) text += detail_line(join(facts.attributes, ", "));
  const SetDataset* dataset = set.find(member.path);
  if (dataset == nullptr || !facts.other_use.empty()) return text;
  if (dataset->is_coordinate) text += detail_line("a coordinate");
  if (!dataset->problem.empty()) text += detail_line("cannot be trained on as it is: " + dataset->problem);
  return dataset->statistics ? text + value_lines(*dataset, set.files.size(), holds_labels(*dataset, choice)) : text;
}

/// Shows the first match of each pattern. Beyond a screenful, only the chosen datasets keep their details.
std::string lines_of_members(const FileSet& set, const std::optional<Choice>& choice) {
  constexpr int64_t screenful = 50;
  std::map<std::string, int64_t> matches;
  for (const Member& member : set.contents.members) ++matches[member.pattern];
  std::string whole, brief;
  int64_t shown = 0;
  for (const Member& member : set.contents.members) {
    if (member.match > 0) continue;
    std::string lines = member_lines(member, set, choice);
    if (!member.pattern.empty()) {
      lines.insert(lines.find('\n') + 1,
                   detail_line(fmt::format("the first of {}{} like {}", matches[member.pattern],
                                           set.contents.complete ? "" : " or more", member.pattern)));
    }
    whole += lines;
    const bool is_chosen =
        choice && (choice->input->path == member.path || (choice->target && choice->target->path == member.path));
    if (is_chosen || ++shown <= screenful - 10) brief += is_chosen ? lines : lines.substr(0, lines.find('\n') + 1);
  }
  if (std::ranges::count(whole, '\n') <= screenful) return whole;
  return shown <= screenful - 10 ? brief : brief + listed_line(2, fmt::format("and {} more", shown - screenful + 10));
}

}  // namespace

std::string list_file_set(const FileSet& set, const std::optional<Choice>& choice) {
  std::string heading = set.files.front();
  if (!set.contents.writer.empty()) heading += " (" + set.contents.writer + ")";
  if (set.files.size() > 1) {
    heading += fmt::format(", the first of {} files like it; values are those of all", set.files.size());
  }
  std::string text = listed_line(0, heading);
  if (set.role == Role::mixed)
    text += listed_line(2, "(left out below, since it shares values with a file that is held out)");
  text += lines_of_members(set, choice);
  if (set.contents.members.empty()) text += listed_line(2, "nothing");
  if (!set.contents.complete) text += listed_line(2, "and more, which were not looked at");
  return text;
}

}  // namespace hpctrain::tools
