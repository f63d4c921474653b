#include "io/data/integrity/repeated_samples.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "io/data/index/storage_checks.hpp"
#include "io/data/shared_work.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

/// Samples are traced by their first, middle and last values. A static field that a virtual dataset puts into every
/// sample may be behind some of those, so two samples are the same only if all three are.
constexpr int probes = 3;

using FileIdentity = std::pair<dev_t, ino_t>;

FileIdentity identity_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) throw hdf5::Failure(path + " has gone");
  return {status.st_dev, status.st_ino};
}

/// The result is the same for all links to one dataset.
std::pair<FileIdentity, std::string> identity_of(hid_t dataset) {
#if H5_VERSION_GE(1, 12, 0)
  H5O_info2_t info{};
  hdf5::check(H5Oget_info3(dataset, &info, H5O_INFO_BASIC));
  const auto& place = info.token;
#else
  H5O_info_t info{};
  hdf5::check(H5Oget_info2(dataset, &info, H5O_INFO_BASIC));
  const auto& place = info.addr;
#endif
  return {identity_of(hdf5::file_name(dataset)), std::string(reinterpret_cast<const char*>(&place), sizeof place)};
}

/// Evenly spaced elements of a stored dataset, by their offsets, that one shard maps.
struct ElementRun {
  int64_t first, last, step;
  size_t shard;
};

bool share_an_element(const ElementRun& early, const ElementRun& late) {
  // Two arithmetic progressions meet, if ever, within one period of the first one's step.
  for (int64_t at = late.first, tries = 0; at <= std::min(early.last, late.last) && tries < early.step;
       at += late.step, ++tries) {
    if ((at - early.first) % early.step == 0) return true;
  }
  return false;
}

/// Finds where the probed values of shards are stored. The caller holds the Lock.
class SampleTracer {
 public:
  explicit SampleTracer(RankGroup& ranks) : ranks_(ranks) {}

  void trace(const Shard& shard, size_t number) {
    const hdf5::Object file = hdf5::open_read_only(shard.array.file);
    const hdf5::Object dataset = hdf5::own(H5Dopen2(file.get(), shard.array.dataset.c_str(), H5P_DEFAULT));
    const std::vector<int64_t>& shape = shard.array.shape;
    for (int probe = 0; probe < probes; ++probe) {
      std::vector<hsize_t> start(shape.size());
      std::vector<hsize_t> count(shape.size(), 1);
      for (size_t axis = 0; axis < shape.size(); ++axis) start[axis] = (shape[axis] - 1) * probe / (probes - 1);
      if (const std::optional<int> axis = shard.sample_axis) {
        start[*axis] = 0;
        count[*axis] = shape[*axis];
      }
      const hdf5::Object selection = hdf5::make_space(shape);
      hdf5::check(H5Sselect_hyperslab(selection.get(), H5S_SELECT_SET, start.data(), nullptr, count.data(), nullptr));
      follow(dataset.get(), selection.get(), probe, number);
    }
  }

  /// Returns the pairs of shards, the lower first, that `matter` and share a stored value at each of the probes.
  template <typename Matter>
  std::set<std::pair<size_t, size_t>> clashes(Matter matter) {
    std::map<std::pair<size_t, size_t>, std::set<int>> agreeing;
    for (auto& [key, runs] : runs_) {
      std::ranges::sort(runs, {}, &ElementRun::first);
      std::vector<ElementRun> open;
      for (const ElementRun& run : runs) {
        std::erase_if(open, [&](const ElementRun& earlier) { return earlier.last < run.first; });
        for (const ElementRun& earlier : open) {
          const std::pair<size_t, size_t> pair = std::minmax(earlier.shard, run.shard);
          if (matter(pair) && share_an_element(earlier, run)) agreeing[pair].insert(std::get<int>(key));
        }
        const auto is_same = [&](const ElementRun& other) {
          return std::tie(other.first, other.last, other.step, other.shard) ==
                 std::tie(run.first, run.last, run.step, run.shard);
        };
        if (std::ranges::none_of(open, is_same)) open.push_back(run);
      }
    }
    std::set<std::pair<size_t, size_t>> pairs;
    for (const auto& [pair, agreed] : agreeing) {
      if (agreed.size() == probes) pairs.insert(pair);
    }
    return pairs;
  }

 private:
  // The survey has shown that the sources exist and form no loop.
  void follow(hid_t dataset, hid_t selection, int probe, size_t shard) {
    ranks_.note_progress();
    const hdf5::Object creation = hdf5::own(H5Dget_create_plist(dataset));
    const std::vector<hdf5::VirtualSource> sources = hdf5::virtual_sources(creation.get());
    if (sources.empty()) return note(selection, runs_[{identity_of(dataset), probe}], shard);
    for (size_t mapping = 0; mapping < sources.size(); ++mapping) {
      const hdf5::Object covered = hdf5::own(H5Pget_virtual_vspace(creation.get(), mapping));
      if (H5Sget_select_npoints(covered.get()) <= 0) continue;
      const hdf5::Object file = hdf5::open_read_only(find_source_file(sources[mapping].file, hdf5::file_name(dataset)));
      const hdf5::Object source = hdf5::own(H5Dopen2(file.get(), sources[mapping].dataset.c_str(), H5P_DEFAULT));
      const hdf5::Object mapped = hdf5::own(H5Dget_space(source.get()));
      if (hdf5::shape_of(mapped.get()).empty()) continue;
      // A mapping does not record its source's extent.
      hdf5::check(H5Sselect_copy(mapped.get(), hdf5::own(H5Pget_virtual_srcspace(creation.get(), mapping)).get()));
      const hdf5::Object part = hdf5::own(H5Sselect_project_intersection(covered.get(), mapped.get(), selection));
      if (H5Sget_select_npoints(part.get()) > 0) follow(source.get(), part.get(), probe, shard);
    }
  }

  static void note(hid_t selection, std::vector<ElementRun>& runs, size_t shard) {
    const std::vector<int64_t> shape = hdf5::shape_of(selection);
    const size_t rank = shape.size();
    if (H5Sget_select_type(selection) == H5S_SEL_ALL) return runs.push_back({0, product(shape) - 1, 1, shard});
    std::vector<hsize_t> corners(2 * rank * hdf5::check(H5Sget_select_hyper_nblocks(selection)));
    hdf5::check(H5Sget_select_hyper_blocklist(selection, 0, corners.size() / (2 * rank), corners.data()));
    for (size_t block = 0; block < corners.size(); block += 2 * rank) {
      // A probe's block is a line along one axis, or several adjoining axes if the samples were reshaped.
      ElementRun run{0, 0, 1, shard};
      int64_t stride = product(shape);
      for (size_t axis = 0; axis < rank; ++axis) {
        stride /= shape[axis];
        run.first += static_cast<int64_t>(corners[block + axis]) * stride;
        run.last += static_cast<int64_t>(corners[block + rank + axis]) * stride;
        if (corners[block + axis] != corners[block + rank + axis]) run.step = stride;
      }
      runs.push_back(run);
    }
  }

  RankGroup& ranks_;
  std::map<std::tuple<std::pair<FileIdentity, std::string>, int>, std::vector<ElementRun>> runs_;
};

/// The shards that have a file in common with another, by the stamps that the index has and then by their inodes.
std::set<size_t> sharing_a_file(const std::vector<const Shard*>& shards) {
  std::map<std::tuple<uint64_t, int64_t, int64_t>, std::set<std::pair<size_t, std::string_view>>> alike;
  for (size_t number = 0; number < shards.size(); ++number) {
    const auto add = [&](const std::string& path, const FileStamp& stamp) {
      alike[{stamp.bytes, stamp.modified, stamp.changed}].emplace(number, path);
    };
    add(shards[number]->array.file, shards[number]->array.stamp);
    for (const auto& [path, stamp] : shards[number]->array.sources) add(path, stamp);
  }
  std::set<size_t> sharing;
  for (const auto& [stamp, uses] : alike) {
    if (uses.size() == 1) continue;
    std::map<FileIdentity, size_t> first_user;
    for (const auto& [number, path] : uses) {
      const size_t first = first_user.emplace(identity_of(std::string(path)), number).first->second;
      if (first != number) sharing.insert({first, number});
    }
  }
  return sharing;
}

/// Returns the first two shards that map the same sample: one of each list or, without a second list, any two.
std::optional<std::pair<const Shard*, const Shard*>> find_repeat(std::span<const Shard> first,
                                                                 std::span<const Shard> second, RankGroup& ranks) try {
  std::vector<const Shard*> shards;
  for (const std::span<const Shard> list : {first, second}) {
    for (const Shard& shard : list) shards.push_back(&shard);
  }
  std::set<size_t> suspects = sharing_a_file(shards);
  for (size_t number = 0; second.empty() && number < shards.size(); ++number) {
    if (!shards[number]->array.sources.empty()) suspects.insert(number);
  }
  const hdf5::Lock lock;
  SampleTracer tracer(ranks);
  for (const size_t number : suspects) tracer.trace(*shards[number], number);
  const auto pairs = tracer.clashes([&](std::pair<size_t, size_t> pair) {
    return second.empty() || (pair.first < first.size() && pair.second >= first.size());
  });
  if (pairs.empty()) return std::nullopt;
  return std::pair(shards[pairs.begin()->first], shards[pairs.begin()->second]);
} catch (const hdf5::Failure& failure) {
  throw Error(ExitCode::bad_data, std::string("cannot tell whether a sample is named twice: ") + failure.what(),
              "Check that nothing moves or changes the data during the job.");
}

std::string name_both(const Shard& one, const Shard& other) {
  const std::string first = place_of(one.array);
  const std::string second = place_of(other.array);
  return first == second ? first : first + " and " + second;
}

}  // namespace

Error samples_in_both(const std::string& places) {
  return {ExitCode::bad_config, "data.train and data.validation have samples in common, in " + places,
          "Validating on what was trained on flatters a model. Narrow the patterns, name the other dataset in "
          "data.validation_input, or replace data.validation by data.validation_fraction. To score the "
          "training data on purpose, use `hpctrain evaluate`."};
}

Error repeated_samples(const std::string& places) {
  return {ExitCode::bad_config, "data.train has the same samples twice, in " + places,
          "data.validation_fraction would hold out one copy and train on the other. Name each sample once, or "
          "give the validation data files of its own in data.validation."};
}

void refuse_samples_in_both(std::span<const Shard> train, std::span<const Shard> validation, RankGroup& ranks) {
  share_checks(ranks, 1, [&](int64_t) {
    if (const auto repeat = find_repeat(train, validation, ranks))
      throw samples_in_both(name_both(*repeat->first, *repeat->second));
  });
}

void refuse_repeated_samples(std::span<const Shard> train, RankGroup& ranks) {
  share_checks(ranks, 1, [&](int64_t) {
    if (const auto repeat = find_repeat(train, {}, ranks))
      throw repeated_samples(name_both(*repeat->first, *repeat->second));
  });
}

}  // namespace hpctrain::data
