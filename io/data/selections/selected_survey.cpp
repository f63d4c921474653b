#include "io/data/selections/selected_survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "core/text.hpp"
#include "io/data/conventions/coordinate_values.hpp"
#include "io/data/conventions/dimensions.hpp"
#include "io/data/conventions/number_types.hpp"
#include "io/data/conventions/the_well.hpp"
#include "io/data/selections/matches.hpp"
#include "io/hdf5/objects.hpp"

namespace hpctrain::data {
namespace {

StoredArray survey_attribute(const SurveyedFile& file, hid_t object, const std::string& path, const std::string& name) {
  StoredArray array = file.blank_array(path + "@" + name);
  if (!hdf5::has_attribute(object, name.c_str()))
    throw data_fault(array, "there is no such attribute", "Name one that every match has.");
  const hdf5::Object attribute = hdf5::own(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  array.shape = hdf5::shape_of(hdf5::own(H5Aget_space(attribute.get())).get());
  std::vector<double> numbers = hdf5::read_numbers(object, name.c_str());
  for (const std::string& text :
       numbers.empty() ? hdf5::read_texts(object, name.c_str()) : std::vector<std::string>()) {
    const std::optional<double> number = parse_finite(text);
    if (!number) throw data_fault(array, "it holds the text " + text.substr(0, 40), "Name an attribute of numbers.");
    numbers.push_back(*number);
  }
  if (std::ssize(numbers) != product(array.shape))
    throw data_fault(array, "it holds something other than numbers", "Name an attribute of numbers.");
  array.values.assign(reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(double));
  return array;
}

void find_field(hid_t dataset, const StoredArray& array, const std::string& name, Selected& selected) {
  const hdf5::Object records = record_type(hdf5::own(H5Dget_type(dataset)).get());
  const int member = H5Tget_member_index(records.get(), name.c_str());
  hdf5::Object type = member < 0 ? hdf5::Object() : hdf5::own(H5Tget_member_type(records.get(), member));
  if (type && H5Tget_class(type.get()) == H5T_ARRAY) {
    std::vector<hsize_t> sizes(hdf5::check(H5Tget_array_ndims(type.get())));
    hdf5::check(H5Tget_array_dims2(type.get(), sizes.data()));
    selected.field_shape.assign(sizes.begin(), sizes.end());
    type = hdf5::own(H5Tget_super(type.get()));
  }
  const std::optional<StoredType> number =
      type && !other_than_numbers(type.get()) ? usual_type(type.get()) : std::nullopt;
  if (!number) {
    throw Error(ExitCode::bad_config,
                fmt::format("{}: it has no field {} of numbers; it has {}", place_of(array), name,
                            join(field_names(records.get()), ", ")),
                "Name one of those.");
  }
  selected.type = *number;
  selected.field_offset = static_cast<uint32_t>(H5Tget_member_offset(records.get(), member));
}

/// Returns a letter for each axis, or none.
std::string letters_by_attributes(hid_t dataset, const StoredArray& array, size_t rank) {
  std::string letters;
  for (const unsigned char letter : array.axes) {
    if (std::isalpha(letter) != 0) letters += static_cast<char>(std::toupper(letter));
  }
  if (letters.empty()) letters = axes_in_the_well(dataset, rank);
  return letters.size() == rank ? letters : "";
}

std::vector<int64_t> indices_of(const Pick& pick) {
  std::vector<int64_t> indices;
  for (const IndexRun& run : pick.runs) {
    for (int64_t place = 0; place < run.count; ++place) indices.push_back(run.first + place * run.step);
  }
  return indices;
}

void describe_axes(hid_t dataset, const StoredArray& array, const Selection& selection, const SurveyOptions& options,
                   Selected& selected) {
  constexpr int64_t most_labels = 1024;
  std::vector<int64_t> shape = array.shape;
  if (array.record_bytes > 0) shape.pop_back();
  shape.insert(shape.end(), selected.field_shape.begin(), selected.field_shape.end());
  const std::vector<hdf5::Object> scales =
      array.dimensions.empty() ? std::vector<hdf5::Object>() : open_scales(dataset);
  const auto scale_of = [&](size_t axis) { return axis < scales.size() && scales[axis] ? scales[axis].get() : -1; };
  const auto labels_of = [&](size_t axis) { return coordinate_labels(scale_of(axis), shape[axis]); };
  const std::vector<Pick> picks = pick_indices(selection, array, shape, labels_of);
  const std::string letters = selection.attribute.empty() ? letters_by_attributes(dataset, array, shape.size()) : "";
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    SelectedAxis& one =
        selected.axes.emplace_back(SelectedAxis{picks[axis], {}, letters.empty() ? '\0' : letters[axis]});
    if (one.letter == repeated_axis) one.pick.is_dropped = true;
    if (axis >= array.dimensions.size()) continue;
    one.dimension = array.dimensions[axis];
    if (one.dimension.times.empty() && one.dimension.is_time)
      add_plain_times(scale_of(axis), shape[axis], one.dimension);
    if (one.pick.runs != std::vector{IndexRun{0, shape[axis]}} && (scale_of(axis) >= 0 || !one.dimension.times.empty()))
      narrow_dimension(scale_of(axis), shape[axis], indices_of(one.pick), one.dimension);
    if (!options.with_labels || one.dimension.is_time || one.pick.size() > most_labels) continue;
    const std::vector<std::string> labels = labels_of(axis);
    for (size_t place = 0; !labels.empty() && std::cmp_less(place, one.pick.size()); ++place)
      one.labels.push_back(labels[one.pick.at(static_cast<int64_t>(place))]);
  }
}

}  // namespace

void survey_selection(const SurveyedFile& file, const Selection& selection, const SurveyOptions& options,
                      FilePart& part) {
  const hdf5::Lock lock;
  const bool is_attribute = !selection.attribute.empty();
  const std::string matched = matched_path(selection, options.captures);
  const std::string path = is_attribute ? matched : stored_path(file.id(), matched);
  const auto known = std::ranges::find_if(part.arrays, [&](const StoredArray& array) {
    return !is_attribute && array.dataset == path && array.file == file.path() &&
           (array.record_bytes > 0) != selection.field.empty();
  });
  Selected selected{static_cast<size_t>(known - part.arrays.begin())};
  if (known == part.arrays.end() && !is_attribute) {
    part.arrays.push_back(
        file.survey(matched, options.key, options.most_places, selection.field.empty() ? Records::no : Records::yes));
  }
  try {
    const hdf5::Object object = hdf5::own(H5Oopen(file.id(), path.empty() ? "/" : path.c_str(), H5P_DEFAULT));
    if (is_attribute) part.arrays.push_back(survey_attribute(file, object.get(), path, selection.attribute));
    const StoredArray& array = part.arrays[selected.array];
    check_written({array, array.shape.empty() ? std::nullopt : std::optional(0)});
    selected.type = array.type;
    if (!selection.field.empty()) find_field(object.get(), array, selection.field, selected);
    describe_axes(object.get(), array, selection, options, selected);
    if (options.with_labels && !is_attribute) {
      selected.units = hdf5::read_text_attribute(object.get(), "units").value_or("");
      selected.long_name = hdf5::read_text_attribute(object.get(), "long_name").value_or("");
    }
  } catch (const hdf5::Failure& failure) {
    throw data_fault(file.blank_array(path), failure.what(),
                     fmt::format("Check {}, and that the file is whole.", options.key));
  }
  part.selected.push_back(std::move(selected));
}

}  // namespace hpctrain::data
