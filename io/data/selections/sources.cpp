#include "io/data/selections/sources.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "io/data/axes.hpp"
#include "io/data/conventions/coordinate_values.hpp"
#include "io/data/conventions/missing_marks.hpp"
#include "io/data/selections/composition.hpp"

namespace hpctrain::data {
namespace {

/// The selections of one part, as they are being checked.
struct PartView {
  Error mismatch(size_t item, const std::string& has, size_t other, const std::string& other_has,
                 const std::string& advice) const {
    return {ExitCode::bad_data,
            fmt::format("{}, dataset {}: it has {}, but {} has {}", part.array_of(item).file, text(item), has,
                        text(other), other_has),
            advice + " If the axes were misread, set " + list.axes_key(item) + "."};
  }
  const std::string& text(size_t item) const { return list.selections[item].selection.text; }

  /// The length of N or T, on which all that have it must agree.
  int64_t common_length(char letter, const char* noun) const {
    std::optional<size_t> first;
    for (size_t item = 0; item < axes.size(); ++item) {
      if (!axes[item].has(letter)) continue;
      const int64_t length = axes[item].size(letter), wanted = axes[first.emplace(first.value_or(item))].size(letter);
      if (length != wanted)
        throw mismatch(item, fmt::format("{} {}", length, noun), *first, std::to_string(wanted), "Index both alike.");
    }
    return first ? axes[*first].size(letter) : 1;
  }

  const Dimension* time_of(size_t item) const {
    if (axes[item].is_one_time) return &part.array_of(item).moment;
    return axes[item].has('T') ? &axes[item].axis('T')->dimension : nullptr;
  }

  void find_times(PartSteps& steps) const {
    std::optional<size_t> first;
    for (size_t item = 0; item < axes.size(); ++item) {
      const Dimension* time = time_of(item);
      if (time == nullptr || time->times.empty()) continue;
      const Dimension& wanted = *time_of(first.emplace(first.value_or(item)));
      if (time->clock == wanted.clock && time->times != wanted.times)
        throw mismatch(item, "other times", *first, "its own", "Index both alike. data.lead moves the targets ahead.");
    }
    if (!first) return;
    steps.clock = time_of(*first)->clock;
    steps.times = times_of_runs(time_of(*first)->times);
  }

  void check_grid(size_t item, size_t other, char letter, bool must_match) const {
    const SelectedAxis &ours = *axes[item].axis(letter), &theirs = *axes[other].axis(letter);
    const auto describe = [&](const SelectedAxis& axis) {
      return fmt::format("{} along {}", axis.pick.size(),
                         axis.dimension.name.empty() ? std::string(1, letter) : axis.dimension.name);
    };
    constexpr const char* other_grids =
        "Selections that go together must be on one grid: crop them to one by their indices.";
    if (must_match && ours.pick.size() != theirs.pick.size())
      throw mismatch(item, "a grid of " + describe(ours), other, describe(theirs), other_grids);
    const config::CoordinateHash one = ours.dimension.coordinate, two = theirs.dimension.coordinate;
    if (one == two || one == config::CoordinateHash{} || two == config::CoordinateHash{}) return;
    if (one.sorted == two.sorted)
      throw mismatch(item, "a grid of " + describe(ours), other, "the same in another order",
                     "Reverse one, as with ::-1.");
    // Whoever states the axes of a staggered grid means to stack it.
    if (must_match && !list.selections[item].axes)
      throw mismatch(item, "a grid of " + describe(ours), other, "other coordinates", other_grids);
  }

  /// Each selection is held to the first of its own field with that axis, or for weights of the target, and else to the
  /// input's order of coordinates.
  void check_grids() const {
    for (size_t item = 1; item < axes.size(); ++item) {
      const FieldSpec& field = list.field_of(item);
      for (const char letter : axes[item].letters) {
        if (!find_axis("DHW", letter)) continue;
        const auto first_in = [&](const FieldSpec& among) {
          size_t other = among.first;
          while (other < among.first + among.count && !axes[other].has(letter)) ++other;
          return other < among.first + among.count ? other : item;
        };
        check_grid(item, first_in(field), letter, true);
        if (field.role == FieldRole::weight) check_grid(item, first_in(list.fields[1]), letter, true);
        check_grid(item, first_in(list.fields[0]), letter, false);
      }
    }
  }

  const FieldList& list;
  const FilePart& part;
  std::vector<LetteredAxes> axes;
};

/// Returns whether the grids are the same. With patches, not even their sizes need be.
bool check_like(const PartView& view, const Sources& sources, size_t earlier, bool has_patches) {
  bool is_alike = true;
  for (size_t item = 0; item < view.axes.size(); ++item) {
    const LetteredAxes &ours = view.axes[item], &theirs = sources.at(earlier, item).axes;
    for (const char letter : std::string_view("CDHWT")) {
      const bool has_both = letter == 'C' || ours.has(letter) == theirs.has(letter);
      if (find_axis("DHW", letter) && ours.has(letter) && has_both)
        is_alike = is_alike && ours.axis(letter)->dimension.coordinate == theirs.axis(letter)->dimension.coordinate;
      if (has_both && (letter == 'T' || ours.size(letter) == theirs.size(letter))) continue;
      is_alike = false;
      if (has_both && has_patches && letter != 'C') continue;
      throw Error(ExitCode::bad_data,
                  fmt::format("{}: it has {} along {}, but {} has {}",
                              place_in_part(sources, sources.lengths_of_n.size() - 1, item, 0, 0), ours.size(letter),
                              letter, place_in_part(sources, earlier, item, 0, 0), theirs.size(letter)),
                  "All samples must have one shape, or with data.patch the same axes and channels. Narrow the pattern, "
                  "or crop them by their indices.");
    }
  }
  return is_alike;
}

Shard numbers_of(const StoredArray& stored, const Selected& selected) {
  StoredArray array{.file = stored.file,
                    .dataset = stored.dataset,
                    .shape = {1},
                    .conventions = stored.conventions,
                    .type = selected.type};
  if (stored.record_bytes > 0) return {array};
  array.shape = stored.shape;
  array.packing = stored.packing;
  array.source_packings = stored.source_packings;
  return {array};
}

}  // namespace

std::vector<PartSteps> gather_sources(std::vector<FilePart> parts, AxesResolver& resolver,
                                      const config::DataSettings& settings, int readers, Sources& sources) {
  const auto is_empty = [](const StoredArray& array) { return product(array.shape) == 0; };
  std::erase_if(parts, [&](const FilePart& part) { return is_empty(part.array_of(0)); });
  sources.parts = std::move(parts);
  std::vector<PartSteps> all;
  std::vector<Shard> shards;
  for (FilePart& part : sources.parts) {
    if (const auto empty = std::ranges::find_if(part.arrays, is_empty); empty != part.arrays.end())
      throw data_fault(*empty, "it is empty, but the input is not", "Check the program that wrote the file.");
    const PartView view{sources.list, part, resolver.resolve(part)};
    PartSteps& steps = all.emplace_back();
    steps.series = part.matches * sources.lengths_of_n.emplace_back(view.common_length('N', "samples"));
    steps.steps = view.common_length('T', "time steps");
    view.find_times(steps);
    view.check_grids();
    for (size_t item = 0; item < view.axes.size(); ++item) {
      Shard numbers = numbers_of(part.array_of(item), part.selected[item]);
      const FieldRole role = sources.list.field_of(item).role;
      if (role != FieldRole::weight) mark_missing(numbers.array, settings, role);
      sources.sources.push_back({view.axes[item], shards.size() + part.selected[item].array, std::move(numbers)});
    }
    if (all.size() > 1) steps.may_join = check_like(view, sources, all.size() - 2, settings.has_patches());
    for (StoredArray& array : std::exchange(part.arrays, {})) shards.push_back({std::move(array)});
  }
  if (!shards.empty()) sources.column.emplace(std::move(shards), readers, std::nullopt, false);
  return all;
}

void find_grid(const Sources& sources, const FieldSpec& field, FieldLayout& layout) {
  std::vector<size_t> owners;
  for (const char letter : spatial_letters(3)) {
    size_t item = field.first;
    while (item < field.first + field.count && !sources.at(0, item).axes.has(letter)) ++item;
    if (item == field.first + field.count) continue;
    layout.grid += letter;
    owners.push_back(item);
  }
  for (size_t part = 0; part < sources.parts.size(); ++part) {
    std::vector<int64_t> sizes;
    sizes.reserve(owners.size());
    for (const size_t item : owners) sizes.push_back(sources.at(part, item).axes.size(layout.grid[sizes.size()]));
    layout.sizes.push_back(extent_of(sizes));
  }
}

}  // namespace hpctrain::data
