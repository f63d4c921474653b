#include "io/data/selections/selected_axes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "core/log.hpp"
#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/conventions/coordinate_order.hpp"
#include "io/data/conventions/dimension_roles.hpp"

namespace hpctrain::data {
namespace {

/// The selection as if it were a dataset: without the axes that its indices drop.
StoredArray as_indexed(const FilePart& part, size_t selection, const std::string& text) {
  const StoredArray& stored = part.array_of(selection);
  StoredArray view{.file = stored.file, .dataset = text, .moment = stored.moment, .from_matlab = stored.from_matlab};
  for (const SelectedAxis& axis : part.selected[selection].axes) {
    if (axis.pick.is_dropped) continue;
    view.shape.push_back(axis.pick.size());
    view.dimensions.push_back(axis.dimension);
    if (axis.letter != 0) view.axes += axis.letter;
  }
  return view;
}

std::string only(std::string letters, std::string_view kept) {
  std::erase_if(letters, [&](char letter) { return !find_axis(kept, letter); });
  return letters;
}

/// Reads a selection's dimensions as those of the same names were.
std::optional<std::string> as_named_before(const StoredArray& view, const config::SelectionAxes& known) {
  std::string letters;
  for (const Dimension& dimension : view.dimensions) {
    const auto found = std::ranges::find(known.dimensions, usual_spelling(dimension.name), usual_spelling);
    if (dimension.name.empty() || found == known.dimensions.end()) return std::nullopt;
    letters += known.letters[found - known.dimensions.begin()];
  }
  return std::ranges::is_permutation(letters, known.letters) ? std::optional(letters) : std::nullopt;
}

/// Resolves the selections of one part. The reference is the input with the most axes, and the others follow it.
class PartResolver {
 public:
  PartResolver(const FieldList& list, const FilePart& part, bool has_windows) : list_(list), has_windows_(has_windows) {
    for (size_t item = 0; item < list.selections.size(); ++item) {
      views.push_back(as_indexed(part, item, list.selections[item].selection.text));
      if (item < list.fields.front().count && views[item].shape.size() > views[reference].shape.size())
        reference = item;
    }
    letters.resize(views.size());
  }

  void resolve(size_t item, const config::SelectionAxes* known) {
    const StoredArray& view = views[item];
    const std::optional<std::string>& stated = list_.selections[item].axes;
    if (view.shape.empty()) return;
    if (known && known->letters.size() != view.shape.size()) known = nullptr;
    std::optional<std::string> found =
        known && stated.value_or(known->letters) == known->letters ? as_named_before(view, *known) : std::nullopt;
    if (!found && stated && stated->size() != view.shape.size()) {
      throw Error(ExitCode::bad_config,
                  fmt::format("{}: {} has {}, which does not fit the shape {}", place_of(view), list_.axes_key(item),
                              *stated, shape_text(view.shape)),
                  "Give a letter for each axis that the indices leave, and if the selections differ, a list of them.");
    }
    if (!found) found = stated;
    if (!found && view.axes.size() == view.shape.size()) found = view.axes;
    if (!found && known) found = known->letters;
    if (!found) found = item == reference ? of_reference() : by_names(view);
    letters[item] = found ? *found : by_shape(item);
    for (size_t axis = 0; axis < view.dimensions.size(); ++axis) {
      const std::string& name = view.dimensions[axis].name;
      if (!name.empty()) named_.emplace(usual_spelling(name), letters[item][axis]);
      if (direction_of(name) != 0) directed_.emplace(direction_of(name), letters[item][axis]);
    }
  }

  std::vector<StoredArray> views;
  std::vector<std::string> letters;
  size_t reference = 0;

 private:
  Error in_doubt(size_t item, const std::string& problem, const char* example, ExitCode code) const {
    return {code, fmt::format("{}: {}", place_of(views[item]), problem),
            fmt::format("Set {} to a letter from NTCDHW for each axis that its indices leave, as in {}.",
                        list_.axes_key(item), example)};
  }

  std::string of_reference() const {
    const StoredArray& view = views[reference];
    const std::optional<std::string> named = axes_by_dimensions(view.dimensions, has_windows_, view.moment.is_time);
    if (named && (!has_windows_ || find_axis(*named, 'T') || view.moment.is_time)) return *named;
    if (has_windows_) {
      throw in_doubt(reference,
                     fmt::format("nothing tells which axis of {} is time, which data.lead and data.history need",
                                 shape_text(view.shape)),
                     "TCHW or NTHWC", ExitCode::bad_config);
    }
    const FieldSpec* targets = list_.find(FieldRole::target);
    const StoredArray* target = targets ? &views[targets->first] : nullptr;
    const bool is_one_sample = list_.selections[reference].selection.wildcards > 0 && target &&
                               (target->shape.empty() || target->shape.front() != view.shape.front());
    if (!is_one_sample) return input_axes(std::array{InputAndTarget{&view, target}}, std::nullopt, {});
    if (const std::optional<std::string> guess = guess_sample(view.shape)) return *guess;
    throw in_doubt(reference, fmt::format("the shape {} can be read in several ways", shape_text(view.shape)), "CHW",
                   ExitCode::bad_config);
  }

  static std::optional<std::string> guess_sample(std::vector<int64_t> shape) {
    shape.insert(shape.begin(), 1);
    const std::optional<std::string> axes = guess_axes(shape);
    return axes ? std::optional(axes->substr(1)) : std::nullopt;
  }

  std::optional<std::string> by_names(const StoredArray& view) const {
    std::string found;
    bool knows_any = false;
    for (const Dimension& dimension : view.dimensions) {
      char letter = '\0';
      if (const auto same = named_.find(usual_spelling(dimension.name)); same != named_.end()) letter = same->second;
      if (const auto alike = directed_.find(direction_of(dimension.name)); letter == 0 && alike != directed_.end())
        letter = alike->second;
      if (letter == 0 && dimension.is_time && find_axis(letters[reference], 'T')) letter = 'T';
      knows_any = knows_any || letter != 0;
      found += letter == 0 || find_axis(found, letter) ? 'C' : letter;
    }
    // A dimension of another name may be the samples, or another grid.
    return knows_any && std::ranges::count(found, 'C') <= 1 ? std::optional(found) : std::nullopt;
  }

  /// Tries the ways in which a selection usually follows the reference, the likeliest first.
  std::string by_shape(size_t item) const {
    const std::vector<int64_t>&shape = views[item].shape, &whole = views[reference].shape;
    const std::string& own = letters[reference];
    const std::string leading = only(own, "NT"), series = only(own, "N");
    std::string grid = only(own, "DHW");
    const auto fits = [&](const std::string& candidate) {
      for (size_t axis = 0; axis < candidate.size() && candidate.size() == shape.size(); ++axis) {
        if (candidate[axis] != 'C' && whole[own.find(candidate[axis])] != shape[axis]) return false;
      }
      return candidate.size() == shape.size();
    };
    for (const std::string& candidate :
         {own, leading + grid, leading, join({leading, grid}, "C"), join({leading, grid, "C"}, "")}) {
      if (fits(candidate)) return candidate;
    }
    const bool is_target = list_.field_of(item).role == FieldRole::target;
    if (!is_target && fits(grid)) return grid;
    if (fits(leading + "C")) return leading + "C";
    if (shape.size() > leading.size() && std::ranges::equal(leading, std::span(shape).first(leading.size()), {},
                                                            [&](char letter) { return whole[own.find(letter)]; })) {
      if (const auto guess = guess_sample({shape.begin() + std::ssize(leading), shape.end()})) return leading + *guess;
    }
    std::vector<std::string> others{series, series + grid, series + "C", "C" + series};
    if (!is_target) others.insert(others.end(), {"C" + grid, only(own, "T"), only(own, "T") + grid});
    for (const char letter : is_target ? "" : grid) others.emplace_back(1, letter);
    std::erase_if(others, [&](const std::string& candidate) {
      return !fits(candidate) || (candidate == "C" && !own.empty() && !leading.empty());
    });
    std::ranges::sort(others);
    if (!others.empty() && others.front() == others.back()) return others.front();
    throw in_doubt(item,
                   fmt::format("its shape {} {} that of {}, which is {} and is read as {}", shape_text(shape),
                               others.empty() ? "does not go with" : "goes in several ways with",
                               views[reference].dataset, shape_text(whole), own),
                   "NC or HW, if it is right", others.empty() ? ExitCode::bad_data : ExitCode::bad_config);
  }

  const FieldList& list_;
  bool has_windows_;
  std::map<std::string, char> named_;
  std::map<char, char> directed_;
};

config::SelectionAxes record_of(const StoredArray& view, const std::string& letters, const std::string& units) {
  config::SelectionAxes record{.letters = letters, .units = units};
  for (const Dimension& dimension : view.dimensions) {
    record.dimensions.push_back(dimension.name);
    record.coordinates.push_back(dimension.coordinate);
  }
  return record;
}

/// Other levels would be taken for those that the model knows, and its predictions be labelled so.
void check_channels(const StoredArray& view, const std::string& letters, const config::SelectionAxes& known) {
  for (size_t axis = 0; axis < letters.size(); ++axis) {
    const Dimension& ours = view.dimensions[axis];
    const size_t place = std::ranges::find(known.dimensions, ours.name) - known.dimensions.begin();
    if (letters[axis] != 'C' || ours.name.empty() || place >= known.coordinates.size()) continue;
    const uint64_t own = ours.coordinate.sorted, trained = known.coordinates[place].sorted;
    if (own == trained || own == 0 || trained == 0) continue;
    throw data_fault(view, fmt::format("its {} has other values than in the training files", ours.name),
                     fmt::format("Select the same by value in all files, as in z[{}=[500, 850]]. If they are meant to "
                                 "differ, state the axes.",
                                 ours.name));
  }
}

/// A grid that is stored in another order than the first one was would be trained on upside down.
void check_order_of_coordinates(StoredArray view, const std::string& letters, const config::SelectionAxes& known) {
  for (size_t axis = 0; axis < letters.size(); ++axis) {
    if (letters[axis] == 'N' || letters[axis] == 'T') view.dimensions[axis] = {};
  }
  check_coordinates_as_trained({std::move(view)},
                               {.input_dimensions = known.dimensions, .input_coordinates = known.coordinates});
}

}  // namespace

int64_t LetteredAxes::size(char letter) const {
  int64_t total = 1;
  for (size_t place = 0; place < letters.size(); ++place)
    total *= letters[place] == letter ? selected->axes[place].pick.size() : 1;
  return total;
}

const SelectedAxis* LetteredAxes::axis(char letter) const {
  return has(letter) ? &selected->axes[letters.find(letter)] : nullptr;
}

AxesResolver::AxesResolver(const FieldList& list, const config::DataSettings& settings)
    : list_(list), has_windows_(settings.forecast.has_windows()), known_(settings.trained_axes.selections) {
  std::erase_if(known_, [&](const auto& known) {
    const auto field = std::ranges::find(list.fields, known.first, &FieldSpec::key);
    return field == list.fields.end() || field->count != known.second.size();
  });
}

std::vector<LetteredAxes> AxesResolver::resolve(const FilePart& part) {
  PartResolver resolver(list_, part, has_windows_);
  std::vector<size_t> order(list_.selections.size());
  std::iota(order.begin(), order.end(), 0);
  std::rotate(order.begin(), order.begin() + static_cast<int64_t>(resolver.reference),
              order.begin() + static_cast<int64_t>(resolver.reference) + 1);
  for (const size_t item : order) {
    const FieldSpec& field = list_.field_of(item);
    const auto found = known_.find(field.key);
    const config::SelectionAxes* known = found == known_.end() ? nullptr : &found->second[item - field.first];
    resolver.resolve(item, known);
    if (!known) continue;
    check_order_of_coordinates(resolver.views[item], resolver.letters[item], *known);
    if (!list_.selections[item].axes) check_channels(resolver.views[item], resolver.letters[item], *known);
    // Units have too many spellings for a difference to be refused.
    const std::string& units = part.selected[item].units;
    if (units.empty() || known->units.empty() || units == known->units || std::exchange(has_warned_, true)) continue;
    log::warning(fmt::format("{} is in {}, but in the training files it is in {}", place_of(part.array_of(item)), units,
                             known->units),
                 "Values are not converted. Unless those are the same units, convert the file.");
  }
  if (!std::exchange(has_first_, true)) {
    known_.clear();
    for (size_t item = 0; item < order.size(); ++item)
      known_[list_.field_of(item).key].push_back(
          record_of(resolver.views[item], resolver.letters[item], part.selected[item].units));
  }

  const bool is_one_time = has_windows_ && !find_axis(resolver.letters[resolver.reference], 'T');
  std::vector<LetteredAxes> all;
  for (size_t item = 0; item < order.size(); ++item) {
    LetteredAxes& axes = all.emplace_back(LetteredAxes{&part.selected[item]});
    auto letter = resolver.letters[item].begin();
    for (const SelectedAxis& axis : part.selected[item].axes)
      axes.letters += axis.pick.is_dropped ? LetteredAxes::dropped : *letter++;
    axes.is_one_time = is_one_time && !axes.has('T') && part.array_of(item).moment.is_time;
    axes.is_matched = list_.selections[item].selection.wildcards > 0;
  }
  return all;
}

}  // namespace hpctrain::data
