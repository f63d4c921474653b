#include <fmt/core.h>
#include <sys/stat.h>
#include <xxhash.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "io/data/integrity/repeated_samples.hpp"
#include "io/data/selections/matches.hpp"
#include "io/data/selections/selected_data.hpp"
#include "io/data/shared_work.hpp"

namespace hpctrain::data {
namespace {

/// One input of one match.
struct Use {
  uint64_t dataset;  ///< a hash of the file's inode, the path and the field
  const Sources* sources;
  size_t part, selection;
  int64_t match;

  const LetteredAxes& axes() const { return sources->at(part, selection).axes; }
  std::string place() const { return place_in_part(*sources, part, selection, match * sources->lengths_of_n[part], 0); }
};

/// An input that lacks one of the samples' axes, as a forcing that all series share does, is rightly in both splits.
std::vector<size_t> inputs_with_all_axes(const Sources& sources, size_t part) {
  const auto count_axes = [&](size_t item) {
    const LetteredAxes& axes = sources.at(part, item).axes;
    return static_cast<int>(axes.has('N')) + static_cast<int>(axes.is_timed()) + static_cast<int>(axes.is_matched);
  };
  std::vector<size_t> items;
  for (size_t item = 0; item < sources.list.fields.front().count; ++item) {
    if (!items.empty() && count_axes(item) > count_axes(items.front())) items.clear();
    if (items.empty() || count_axes(item) == count_axes(items.front())) items.push_back(item);
  }
  return items;
}

void list_uses(const Sources& sources, std::vector<Use>& uses) {
  for (size_t part = 0; part < sources.parts.size(); ++part) {
    for (const size_t item : inputs_with_all_axes(sources, part)) {
      const Selection& written = sources.list.selections[item].selection;
      struct stat status {};
      stat(sources.column->shards()[sources.at(part, item).stored].array.path_of_values().c_str(), &status);
      const char* captures = sources.parts[part].captures.c_str();
      for (int64_t match = 0; match < sources.parts[part].matches; ++match, captures += std::strlen(captures) + 1) {
        const std::string name =
            fmt::format("{} {} {}[{}]@{}", status.st_dev, status.st_ino,
                        (std::filesystem::path("/") / matched_path(written, captures)).lexically_normal().string(),
                        written.field, written.attribute);
        uses.push_back({XXH3_64bits(name.data(), name.size()), &sources, part, item, match});
      }
    }
  }
}

template <typename Matters>
std::optional<std::string> find_overlap(std::vector<Use> uses, Matters matters) {
  std::ranges::stable_sort(uses, {}, &Use::dataset);
  for (auto one = uses.begin(); one != uses.end(); ++one) {
    for (auto other = one + 1; other != uses.end() && other->dataset == one->dataset; ++other) {
      if (matters(*one, *other) && std::ranges::equal(one->axes().selected->axes, other->axes().selected->axes,
                                                      &Pick::meets, &SelectedAxis::pick, &SelectedAxis::pick))
        return one->place() == other->place() ? one->place() : one->place() + " and " + other->place();
    }
  }
  return std::nullopt;
}

/// The inputs that are read whole along their samples, which can be traced through links and virtual datasets.
std::vector<Shard> traceable_inputs(const Sources& sources) {
  std::vector<Shard> shards;
  for (size_t part = 0; part < sources.parts.size(); ++part) {
    const Sources::Source& source = sources.at(part, inputs_with_all_axes(sources, part).front());
    const StoredArray& array = sources.column->shards()[source.stored].array;
    const char letter = source.axes.has('N') ? 'N' : 'T';
    const size_t axis = source.axes.letters.find(letter);
    if (source.axes.is_matched || array.record_bytes > 0 || !array.values.empty() || !source.axes.has(letter)) continue;
    const bool has_all_steps =
        !source.axes.has('T') || source.axes.size('T') == array.shape[source.axes.letters.find('T')];
    if (has_all_steps && source.axes.size(letter) == array.shape[axis])
      shards.push_back({array, static_cast<int>(axis)});
  }
  return shards;
}

bool needs_tracing(const std::vector<Shard>& shards) {
  return std::ranges::any_of(shards, [](const Shard& shard) { return !shard.array.self_contained; });
}

}  // namespace

void refuse_samples_in_both(const Sources& train, const Sources& validation, RankGroup& ranks) {
  share_checks(ranks, 1, [&](int64_t /*task*/) {
    std::vector<Use> uses;
    list_uses(train, uses);
    list_uses(validation, uses);
    const auto is_across = [](const Use& one, const Use& other) { return one.sources != other.sources; };
    if (const auto places = find_overlap(std::move(uses), is_across)) throw samples_in_both(*places);
  });
  const std::vector<Shard> first = traceable_inputs(train), second = traceable_inputs(validation);
  if (!second.empty() && (needs_tracing(first) || needs_tracing(second))) refuse_samples_in_both(first, second, ranks);
}

void refuse_repeated_samples(const Sources& train, RankGroup& ranks) {
  share_checks(ranks, 1, [&](int64_t /*task*/) {
    std::vector<Use> uses;
    list_uses(train, uses);
    const auto is_apart = [](const Use& one, const Use& other) { return one.part != other.part; };
    if (const auto places = find_overlap(std::move(uses), is_apart)) throw repeated_samples(*places);
  });
  if (const std::vector<Shard> shards = traceable_inputs(train); needs_tracing(shards))
    refuse_repeated_samples(shards, ranks);
}

}  // namespace hpctrain::data
