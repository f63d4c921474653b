#include "io/data/selections/origins.hpp"

#include <algorithm>
#include <cstring>

#include "core/text.hpp"
#include "io/data/axes.hpp"
#include "io/data/conventions/coordinate_values.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/index/survey.hpp"
#include "io/data/selections/matches.hpp"
#include "io/hdf5/attributes.hpp"

namespace hpctrain::data {
namespace {

/// The first input that has the property, or else the first of all.
template <typename Property>
size_t first_input(const Sources& sources, Property has) {
  for (size_t item = 0; item < sources.list.fields.front().count; ++item) {
    if (has(sources.at(0, item).axes)) return item;
  }
  return 0;
}

size_t input_with(const Sources& sources, char letter) {
  return first_input(sources, [letter](const LetteredAxes& axes) { return axes.has(letter); });
}

void read_values(const Sources& sources, size_t item, char letter, Coordinate& coordinate) try {
  const Sources::Source& source = sources.at(0, item);
  const StoredArray& array = source.numbers.array;
  const size_t axis = source.axes.letters.find(letter);
  const SurveyedFile file(array.file);
  const hdf5::Lock lock;
  const std::vector<hdf5::Object> scales =
      open_scales(hdf5::own(H5Oopen(file.id(), array.dataset.c_str(), H5P_DEFAULT)).get());
  if (axis >= scales.size() || !scales[axis] || array.shape.size() <= axis) return;
  const std::vector<double> numbers = coordinate_numbers(scales[axis].get(), array.shape[axis]);
  const Pick& pick = source.axes.axis(letter)->pick;
  for (int64_t place = 0; !numbers.empty() && place < pick.size(); ++place)
    coordinate.values.push_back(numbers[pick.at(place)]);
  for (const char* name : {"units", "standard_name", "long_name", "axis"}) {
    if (const auto text = hdf5::read_text_attribute(scales[axis].get(), name))
      coordinate.attributes.emplace_back(name, *text);
  }
} catch (const hdf5::Failure& failure) {
  throw data_fault(sources.at(0, item).numbers.array, failure.what(), "Check that the file is whole.");
}

}  // namespace

void for_each_origin(const Sources& sources, const std::function<void(const SampleOrigin&)>& visit) {
  const size_t with_n = input_with(sources, 'N'), with_t = input_with(sources, 'T');
  const Selection& pattern =
      sources.list.selections[first_input(sources, [](const LetteredAxes& axes) { return axes.is_matched; })].selection;
  for (const WindowRun& run : sources.series->runs()) {
    const Chain::Link& link = sources.series->chains()[run.chain].link_at(run.first_anchor);
    const FilePart& part = sources.parts[link.part];
    const SelectedAxis *n = sources.at(link.part, with_n).axes.axis('N'),
                       *t = sources.at(link.part, with_t).axes.axis('T');
    const int64_t length_of_n = sources.lengths_of_n[link.part];
    const char* captures = part.captures_of(run.first_series / length_of_n).data();
    for (int64_t series = run.first_series; series < run.first_series + run.series; ++series) {
      if (series > run.first_series && series % length_of_n == 0) captures += std::strlen(captures) + 1;
      SampleOrigin origin{.file = part.file, .dataset = pattern.wildcards > 0 ? matched_path(pattern, captures) : ""};
      for (int64_t anchor = run.first_anchor; anchor < run.first_anchor + run.anchors; ++anchor) {
        if (t) origin.step = t->pick.at(link.first + anchor - link.start);
        origin.row = n ? n->pick.at(series % length_of_n) : origin.step.value_or(0);
        visit(origin);
      }
    }
  }
}

std::vector<Coordinate> grid_coordinates(const Sources& sources) {
  std::vector<Coordinate> grid;
  for (const char letter : spatial_letters(3)) {
    const size_t item = input_with(sources, letter);
    const SelectedAxis* axis = sources.at(0, item).axes.axis(letter);
    if (axis == nullptr) continue;
    if (axis->dimension.name.empty()) return {};
    bool is_shared = true;
    for (size_t part = 1; part < sources.parts.size(); ++part)
      is_shared =
          is_shared && sources.at(part, item).axes.axis(letter)->dimension.coordinate == axis->dimension.coordinate;
    grid.push_back({axis->dimension.name});
    if (is_shared) read_values(sources, item, letter, grid.back());
  }
  return grid;
}

std::optional<Coordinate> sample_times(const Sources& sources, const std::vector<int64_t>& delays) {
  const Series& series = sources.series.value();
  const std::string& clock = series.parts().front().clock;
  const auto differs = [&](const PartSteps& part) { return part.times.empty() || part.clock != clock; };
  if (std::ranges::any_of(series.parts(), differs)) return std::nullopt;
  Coordinate times{"time"};
  const TimeEncoding encoding = encoding_of_clock(clock);
  if (!encoding.units.empty()) times.attributes = {{"units", encoding.units}, {"calendar", encoding.calendar}};
  for (const WindowRun& run : series.runs()) {
    for (int64_t row = 0; row < run.rows(); ++row) {
      for (const int64_t delay : delays) {
        const auto time = series.time_after(series.chains()[run.chain], run.first_anchor + row % run.anchors, delay);
        if (!time) return std::nullopt;
        times.values.push_back(static_cast<double>(*time) / encoding.ticks);
      }
    }
  }
  return times;
}

}  // namespace hpctrain::data
