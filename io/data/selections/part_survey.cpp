#include "io/data/selections/part_survey.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <map>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/index/index_cache.hpp"
#include "io/data/selections/matches.hpp"
#include "io/data/selections/selected_survey.hpp"
#include "io/data/shared_work.hpp"

namespace hpctrain::data {
namespace {

/// Raise this when what a survey records of a part changes.
constexpr uint64_t part_version = 1;
/// A stack ends with its task, so this affects the order of `shuffle = blocks` and must never change.
constexpr size_t matches_a_task = 4096;

using Parts = std::vector<FilePart>;

/// Turns an array into a stack of itself alone, if its values can be found without HDF5.
bool begin_stack(StoredArray& array) {
  const int64_t bytes = product(array.shape) * array.type.bytes;
  const bool is_plain = array.offset && bytes <= INT32_MAX;
  if (!array.self_contained || !array.dimensions.empty() || (!is_plain && array.places.empty() && array.values.empty()))
    return false;
  if (is_plain) {
    array.places = {{*array.offset, static_cast<uint32_t>(bytes)}};
    array.chunk = array.shape;
    array.offset.reset();
    array.own_chunks = true;
  }
  array.shape.insert(array.shape.begin(), 1);
  if (array.own_chunks) array.chunk.insert(array.chunk.begin(), 1);
  return true;
}

void begin_stacks(FilePart& part, const FieldList& list) {
  FilePart stacked = part;
  std::vector<bool> is_begun(part.arrays.size());
  for (size_t item = 0; item < part.selected.size(); ++item) {
    if (list.selections[item].selection.wildcards == 0) continue;
    Selected& selected = stacked.selected[item];
    if (!is_begun[selected.array] && !begin_stack(stacked.arrays[selected.array])) return;
    is_begun[selected.array] = selected.is_stacked = true;
  }
  part = std::move(stacked);
}

bool are_stored_alike(const StoredArray& one, const StoredArray& other) {
  const auto is_same = [](Filter first, Filter second) {
    return first.id == second.id && std::ranges::equal(first.values, second.values);
  };
  return std::ranges::equal(std::span(one.shape).subspan(1), std::span(other.shape).subspan(1)) &&
         one.chunk == other.chunk && one.type == other.type && one.packing == other.packing && one.axes == other.axes &&
         one.record_bytes == other.record_bytes && std::ranges::equal(one.filters, other.filters, is_same);
}

bool add_to_stacks(FilePart& stack, const FilePart& next) {
  std::vector<bool> grows(stack.arrays.size());
  for (size_t item = 0; item < stack.selected.size(); ++item) {
    const Selected &ours = stack.selected[item], &theirs = next.selected[item];
    if (ours.is_stacked != theirs.is_stacked || ours.array != theirs.array || ours.type != theirs.type ||
        ours.field_offset != theirs.field_offset || ours.field_shape != theirs.field_shape ||
        (ours.is_stacked && !are_stored_alike(stack.array_of(item), next.array_of(item))))
      return false;
    if (ours.is_stacked) grows[ours.array] = true;
  }
  if (std::ranges::count(grows, true) == 0) return false;
  for (size_t number = 0; number < grows.size(); ++number) {
    if (!grows[number]) continue;
    StoredArray& array = stack.arrays[number];
    ++array.shape.front();
    array.values += next.arrays[number].values;
    array.places.insert(array.places.end(), next.arrays[number].places.begin(), next.arrays[number].places.end());
  }
  stack.captures += next.captures;
  ++stack.matches;
  return true;
}

/// What an earlier start found in a pair of files.
struct KnownFile {
  std::string path, target_path;
  FileStamp stamp, target_stamp;
  bool has_labels = false;
  Parts parts;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.path, self.target_path, self.stamp, self.target_stamp, self.has_labels, self.parts);
  }
};

class PartSurveyor {
 public:
  PartSurveyor(const FieldList& list, config::Conventions conventions, RankGroup& ranks)
      : list_(list), conventions_(conventions), ranks_(ranks), files_(list.files.size()) {
    const auto inputs = std::span(list.selections).first(list.fields.front().count);
    const auto found = std::ranges::find_if(inputs, [](const auto& listed) { return listed.selection.wildcards > 0; });
    if (found != inputs.end()) pattern_ = &found->selection;
  }

  PartSurvey run(const std::string& index_bytes) && {
    find_known_files(index_bytes);
    struct Task {
      size_t file, first;
    };
    std::vector<Task> tasks;
    const auto matches =
        share_work(ranks_, std::ssize(unknown_), [this](int64_t at) { return list_matches(unknown_[at]); });
    int64_t all_matches = 0;
    for (size_t at = 0; at < unknown_.size(); ++at) {
      for (size_t first = 0; first < matches[at].size(); first += matches_a_task) tasks.push_back({at, first});
      all_matches += std::ssize(matches[at]);
    }
    if (pattern_ && std::cmp_greater(all_matches, matches_a_task))
      log::info(fmt::format("indexing {} matches of {}", all_matches, pattern_->text));
    std::vector<Parts> surveyed = share_work(ranks_, std::ssize(tasks), [&](int64_t task) {
      const auto captures = std::span(matches[tasks[task].file]).subspan(tasks[task].first);
      return survey(unknown_[tasks[task].file], captures.first(std::min(captures.size(), matches_a_task)));
    });
    for (size_t task = 0; task < tasks.size(); ++task)
      std::ranges::move(surveyed[task], std::back_inserter(files_[unknown_[tasks[task].file]].parts));

    PartSurvey result{.opened_any = !unknown_.empty()};
    if (result.opened_any && ranks_.rank() == 0) result.unsaved_index = encode();
    for (size_t file = 0; file < files_.size(); ++file) {
      for (FilePart& part : files_[file].parts) {
        part.file = static_cast<int64_t>(file);
        result.parts.push_back(std::move(part));
      }
    }
    return result;
  }

 private:
  /// It changes with all that the survey depends on, besides the files.
  uint64_t checksum(std::string_view body) const {
    MessageWriter facts;
    facts(part_version, index_version, sizeof(StoredArray), conventions_);
    for (const ListedSelection& listed : list_.selections)
      facts(listed.selection.text, listed.selection.dataset, listed.is_with_targets);
    return XXH3_64bits_withSeed(body.data(), body.size(), XXH3_64bits(facts.bytes().data(), facts.bytes().size()));
  }

  void find_known_files(std::string_view bytes) {
    uint64_t recorded = 0;
    std::vector<KnownFile> known;
    if (bytes.size() > sizeof recorded) MessageReader{bytes.substr(0, sizeof recorded)}(recorded);
    if (recorded != 0 && recorded == checksum(bytes.substr(sizeof recorded))) MessageReader{bytes}(recorded, known);
    std::map<std::string, KnownFile*> by_path;
    for (KnownFile& file : known) by_path.emplace(file.path, &file);
    files_ = share_work(ranks_, std::ssize(files_), [this](int64_t file) {
      const std::string &path = list_.files[file], &target_path = list_.target_files[file];
      return KnownFile{path, target_path, stamp_of(path), stamp_of(target_path), file == 0};
    });
    for (size_t number = 0; number < files_.size(); ++number) {
      KnownFile& file = files_[number];
      const auto found = by_path.find(file.path);
      const KnownFile* earlier = found == by_path.end() ? nullptr : found->second;
      if (earlier && std::tie(earlier->target_path, earlier->stamp, earlier->target_stamp, earlier->has_labels) ==
                         std::tie(file.target_path, file.stamp, file.target_stamp, file.has_labels)) {
        file.parts = earlier->parts;
      } else {
        unknown_.push_back(number);
      }
    }
  }

  /// Arrays that need other files or plugins must be checked each time, and a few take no time to survey.
  std::string encode() const {
    constexpr int64_t least_work = 64, chunks_as_costly_as_an_array = 256;
    int64_t work = 0;
    for (const KnownFile& file : files_) {
      for (const FilePart& part : file.parts) {
        for (const StoredArray& array : part.arrays) {
          if (!array.self_contained || !can_decode(array.filters)) return {};
          work += part.matches + std::ssize(array.places) / chunks_as_costly_as_an_array;
        }
      }
    }
    if (work < least_work) return {};
    MessageWriter body, head;
    body(files_);
    head(checksum(body.bytes()));
    return head.bytes() + body.bytes();
  }

  std::vector<std::string> list_matches(size_t number) const {
    if (!pattern_) return {""};
    const SurveyedFile file(list_.files[number], conventions_);
    std::vector<std::string> found;
    try {
      found = find_matches(file.id(), *pattern_, [this] { ranks_.note_progress(); });
    } catch (const hdf5::Failure& failure) {
      throw data_fault(file.blank_array(pattern_->dataset), failure.what(), "Check that the file is whole.");
    }
    if (!found.empty()) return found;
    throw data_fault(file.blank_array(""), fmt::format("nothing in it matches {}", pattern_->dataset),
                     "`hpctrain inspect` lists its datasets. A * does not match a slash.");
  }

  Parts survey(size_t number, std::span<const std::string> matches) const {
    const SurveyedFile inputs(list_.files[number], conventions_);
    std::optional<SurveyedFile> targets;
    if (list_.target_files[number] != list_.files[number]) targets.emplace(list_.target_files[number], conventions_);
    // As for rows, the places of chunks take at most 32 MiB for each dataset that is named.
    const int64_t most_places = pattern_ ? 1024 : (int64_t{1} << 21) / std::ssize(files_);
    Parts parts;
    for (const std::string& captures : matches) {
      FilePart part{.captures = captures + '\0'};
      for (const ListedSelection& listed : list_.selections) {
        survey_selection(listed.is_with_targets && targets ? *targets : inputs, listed.selection,
                         {list_.fields[listed.field].key, captures, most_places, number == 0 && parts.empty()}, part);
      }
      if (pattern_) begin_stacks(part, list_);
      if (parts.empty() || !add_to_stacks(parts.back(), part)) parts.push_back(std::move(part));
      ranks_.note_progress();
    }
    return parts;
  }

  const FieldList& list_;
  config::Conventions conventions_;
  RankGroup& ranks_;
  const Selection* pattern_ = nullptr;  ///< the input whose matches the others follow
  std::vector<KnownFile> files_;
  std::vector<size_t> unknown_;
};

}  // namespace

PartSurvey survey_parts(const FieldList& list, config::Conventions conventions, RankGroup& ranks,
                        const ReadingOptions& options) {
  return PartSurveyor(list, conventions, ranks).run(share_index_file(options.index_file, ranks));
}

}  // namespace hpctrain::data
