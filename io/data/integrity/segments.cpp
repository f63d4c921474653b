#include "io/data/integrity/segments.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <span>
#include <sstream>
#include <utility>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/index/stored_array.hpp"
#include "io/data/integrity/touched_file.hpp"
#include "io/data/shared_work.hpp"

namespace hpctrain::data {
namespace {

constexpr int64_t segment_bytes = 64 << 20;

// Files that were written together may share their sizes and times, so their names count too.
uint64_t stamp_of_shard(const Dataset& dataset, size_t shard) {
  MessageWriter facts;
  for (const auto& [path, stamp] : files_of_shard(dataset, shard))
    facts(std::filesystem::path(path).filename().string(), stamp);
  facts(dataset.input_shards()[shard].array.dataset, dataset.target_shards()[shard].array.dataset);
  return XXH3_64bits(facts.bytes().data(), facts.bytes().size());
}

int64_t end_of(SampleRange range) { return range.first + range.count; }

/// Samples that lie in one stored and in one present segment, and were either all refused or all hashed.
struct Overlap {
  size_t stored = 0;
  size_t now = 0;
  SampleRange samples;
  bool was_refused = false;
};

void add_overlaps(const Overlap& whole, const SampleHash& stored, std::vector<Overlap>& overlaps) {
  int64_t next = whole.samples.first;
  const auto add_up_to = [&](int64_t end, bool was_refused) {
    end = std::min(end, end_of(whole.samples));
    if (end <= next) return;
    overlaps.push_back({whole.stored, whole.now, {next, end - next}, was_refused});
    next = end;
  };
  for (const SampleRange& refused : stored.refused) {
    add_up_to(refused.first, false);
    add_up_to(end_of(refused), true);
  }
  add_up_to(end_of(whole.samples), false);
}

/// Reuses the hashes of segments whose files are unchanged, and returns what must be read of the others.
std::vector<Overlap> match_segments(const std::vector<HashSegment>& stored, std::vector<HashSegment>& now,
                                    std::set<size_t>& unhashed) {
  std::vector<Overlap> overlaps;
  for (size_t old = 0, present = 0; old < stored.size() && present < now.size();) {
    const SampleRange was = stored[old].range.samples;
    const SampleRange is = now[present].range.samples;
    const std::optional<SampleHash>& hash = stored[old].hash;
    if (was.first == is.first && was.count == is.count && stored[old].stamp == now[present].stamp) {
      if (hash) now[present].hash = hash;
    } else if (hash) {
      const int64_t first = std::max(was.first, is.first);
      add_overlaps({old, present, {first, std::min(end_of(was), end_of(is)) - first}}, *hash, overlaps);
    } else {
      unhashed.insert(now[present].range.shard);
    }
    old += end_of(was) <= end_of(is) ? 1 : 0;
    present += end_of(is) <= end_of(was) ? 1 : 0;
  }
  return overlaps;
}

/// Adds the overlaps' hashes, in order, to both the stored and the present segments.
class OverlapSums {
 public:
  OverlapSums(const std::vector<HashSegment>& stored, std::vector<HashSegment>& now) : stored_(stored), now_(now) {}

  /// Returns false if the overlap completes a stored segment whose hash differs.
  bool add(const Overlap& overlap, const SampleHash& hash) {
    HashSegment& present = now_[overlap.now];
    if (overlap.samples.first == present.range.samples.first) partial_ = {{}, overlap.samples.first};
    if (partial_.end == overlap.samples.first) {
      partial_.hash.append(hash);
      partial_.end = end_of(overlap.samples);
      if (partial_.end == end_of(present.range.samples)) present.hash = std::exchange(partial_, {}).hash;
    }
    const HashSegment& old = stored_[overlap.stored];
    if (overlap.samples.first == old.range.samples.first) {
      sum_ = 0;
      shards_.clear();
    }
    shards_.insert(present.range.shard);
    if (!overlap.was_refused) sum_ += hash.sum;
    return end_of(overlap.samples) < end_of(old.range.samples) || (old.hash && sum_ == old.hash->sum);
  }

  /// Returns the shards that hold the latest stored segment.
  std::vector<size_t> shards() const { return {shards_.begin(), shards_.end()}; }

 private:
  /// A present segment from its start, as far as it has been read without a gap.
  struct Partial {
    SampleHash hash;
    int64_t end = -1;
  };

  const std::vector<HashSegment>& stored_;
  std::vector<HashSegment>& now_;
  Partial partial_;
  uint64_t sum_ = 0;
  std::set<size_t> shards_;
};

}  // namespace

std::vector<HashSegment> cut_into_segments(const Dataset& dataset) {
  std::vector<HashSegment> segments;
  for (const ShardRange& range : cut_into_ranges(dataset, segment_bytes)) {
    const bool goes_on = !segments.empty() && segments.back().range.shard == range.shard;
    segments.push_back({range, goes_on ? segments.back().stamp : stamp_of_shard(dataset, range.shard)});
  }
  return segments;
}

FilesState state_of_files(const Dataset& dataset, size_t shard) {
  FilesState state = FilesState::as_indexed;
  for (const auto& [path, indexed] : files_of_shard(dataset, shard)) {
    if (const FileStamp now = stamp_of(path); now != indexed)
      state = std::max(state, now == FileStamp{} ? FilesState::gone : FilesState::touched);
  }
  return state;
}

std::string encode_segments(const std::vector<HashSegment>& segments) {
  std::string text;
  for (const auto& [range, stamp, hash] : segments) {
    text += fmt::format("{} {} {:016x}", range.samples.first, range.samples.count, stamp);
    if (hash) {
      text += fmt::format(" {:016x}", hash->sum);
      for (const auto& [first, count] : hash->refused) text += fmt::format(" {} {}", first, count);
    }
    text += '\n';
  }
  return text;
}

std::vector<HashSegment> decode_segments(std::string_view text) {
  std::vector<HashSegment> segments;
  int64_t next = 0;
  for (const std::string& line : split(trim(text), '\n')) {
    std::istringstream words(line);
    HashSegment& segment = segments.emplace_back();
    SampleRange& samples = segment.range.samples;
    if (!(words >> samples.first >> samples.count >> std::hex >> segment.stamp) || samples.first != next ||
        samples.count < 1)
      return {};
    next = end_of(samples);
    SampleHash hash;
    if (!(words >> hash.sum >> std::dec)) continue;
    for (SampleRange refused; words >> refused.first >> refused.count;) hash.refused.push_back(refused);
    segment.hash = std::move(hash);
  }
  return segments;
}

SegmentComparison compare_segments(const Dataset& dataset, const std::vector<HashSegment>& stored,
                                   std::vector<HashSegment>& now, RankGroup& ranks,
                                   const std::function<void()>& between_rounds) {
  std::set<size_t> unhashed;
  for (size_t segment = 0; stored.empty() && segment < now.size(); ++segment) unhashed.insert(now[segment].range.shard);
  const std::vector<Overlap> overlaps = match_segments(stored, now, unhashed);
  SegmentComparison comparison{
      {}, {unhashed.begin(), unhashed.end()}, std::ranges::any_of(overlaps, &Overlap::was_refused)};
  std::set<size_t> shards;
  for (const Overlap& overlap : overlaps) shards.insert(now[overlap.now].range.shard);
  if (!shards.empty())
    log::info(fmt::format("checking all samples of {} whose name, size or time has changed",
                          counted(std::ssize(shards), "file")));

  SampleHasher hasher(dataset);
  OverlapSums sums(stored, now);
  for (int64_t first = 0; first < std::ssize(overlaps); first += ranks.size()) {
    between_rounds();
    const auto round =
        std::span(overlaps).subspan(first, std::min<int64_t>(ranks.size(), std::ssize(overlaps) - first));
    const std::vector<SampleHash> hashes = share_work(ranks, std::ssize(round), [&](int64_t task) {
      const auto go_on = [&] {
        ranks.note_progress();
        return true;
      };
      return hasher.hash({now[round[task].now].range.shard, round[task].samples}, go_on).value_or(SampleHash{});
    });
    for (size_t task = 0; task < round.size(); ++task) {
      if (sums.add(round[task], hashes[task])) continue;
      comparison.differing = sums.shards();
      return comparison;
    }
  }
  return comparison;
}

}  // namespace hpctrain::data
