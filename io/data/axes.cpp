#include "io/data/axes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "core/text.hpp"

namespace hpctrain::data {
namespace {

constexpr std::string_view input_axes_key = "data.input_axes";

std::string possible_readings(size_t rank) {
  std::vector<std::string> readings;
  const auto add = [&](const std::string& before, const std::string& after, std::string_view meaning) {
    const size_t named = before.size() + after.size();
    if (rank < named || rank > named + 3) return;
    readings.push_back(fmt::format("{}{}{} ({})", before, spatial_letters(rank - named), after, meaning));
  };
  add("NC", "", "channels first");
  add("N", "C", "channels last");
  add("N", "", "one channel");
  add("C", "", "one sample a file");
  add("", "C", "one sample a file, channels last");
  return join(readings, ", ");
}

}  // namespace

std::optional<int> find_axis(std::string_view axes, char letter) {
  const size_t found = axes.find(letter);
  return found == std::string_view::npos ? std::nullopt : std::optional<int>(found);
}

std::string spatial_letters(size_t rank) { return std::string("DHW").substr(3 - rank); }

std::string sample_axes(std::string_view axes) {
  std::string present;
  for (const char letter : spatial_letters(3)) {
    if (find_axis(axes, letter)) present += letter;
  }
  const std::string names = spatial_letters(present.size());
  std::string renamed;
  for (const char letter : axes) {
    if (letter != 'N') renamed += letter == 'C' ? letter : names[present.find(letter)];
  }
  return renamed;
}

Error axes_fault(const StoredArray& array, const std::optional<std::string>& setting, std::string_view key,
                 const std::string& problem) {
  const std::string advice = fmt::format("Set {} to a letter from NCDHW for each stored axis.", key);
  if (!setting) return data_fault(array, fmt::format("its attribute axes = {} {}", array.axes, problem), advice);
  return {ExitCode::bad_config, fmt::format("{}: {} = {} {}", place_of(array), key, *setting, problem), advice};
}

std::optional<std::string> stated_axes(const StoredArray& array, const std::optional<std::string>& setting,
                                       std::string_view key) {
  if (!setting && array.axes.empty()) return std::nullopt;
  std::string axes;
  for (const unsigned char character : setting.value_or(array.axes)) {
    if (character == ',' || character == ' ') continue;
    const auto letter = static_cast<char>(std::toupper(character));
    if (!find_axis("NCDHW", letter) || find_axis(axes, letter)) {
      throw axes_fault(array, setting, key, "is not made of the letters NCDHW, each at most once");
    }
    axes += letter;
  }
  return axes;
}

std::optional<std::string> guess_axes(const std::vector<int64_t>& shape) {
  constexpr int64_t most_channels = 4;
  const size_t rank = shape.size();
  if (rank == 0 || rank > 5) return std::nullopt;
  if (rank <= 2) return std::string("NC").substr(0, rank);
  const bool first = shape[1] <= most_channels;
  const bool last = shape.back() <= most_channels;
  if (first && !last) return "NC" + spatial_letters(rank - 2);
  if (last && !first) return "N" + spatial_letters(rank - 2) + "C";
  if (rank == 3 && !first) return "NHW";
  return std::nullopt;
}

int guess_target_sample_axis(std::span<const StoredArray> targets, int64_t samples, bool inputs_have_n_last) {
  const int last = static_cast<int>(targets.front().shape.size()) - 1;
  const auto search = [&](int axis, int step) -> std::optional<int> {
    for (; axis >= 0 && axis <= last; axis += step) {
      uint64_t rows = 0;
      for (const StoredArray& array : targets) rows += axis < std::ssize(array.shape) ? array.shape[axis] : 0;
      if (std::cmp_equal(rows, samples)) return axis;
      if (rows != targets.size()) break;
    }
    return std::nullopt;
  };
  return inputs_have_n_last ? search(last, -1).value_or(search(0, 1).value_or(last)) : search(0, 1).value_or(0);
}

std::string input_axes(std::span<const InputAndTarget> files, const std::optional<std::string>& setting,
                       const config::DataAxes& trained) {
  const StoredArray& array = *files.front().input;
  const std::string shape = shape_text(array.shape);
  if (array.shape.empty() || array.shape.size() > 5) {
    throw data_fault(array, fmt::format("its shape is {}, but inputs have 1 to 5 axes", shape),
                     "Set data.input to the dataset of inputs, or reshape it.");
  }
  if (const auto axes = stated_axes(array, setting, input_axes_key)) {
    if (axes->size() != array.shape.size())
      throw axes_fault(array, setting, input_axes_key, "does not fit the shape " + shape);
    if (!setting) check_letters_as_trained(array, *axes, trained);
    return *axes;
  }
  if (const auto axes = conventional_axes(files, trained, input_axes_key)) return *axes;
  if (const auto axes = guess_axes(array.shape)) return *axes;
  throw Error(ExitCode::bad_config, fmt::format("{}: the shape {} can be read in several ways", place_of(array), shape),
              fmt::format("Set {} to one of {}.", input_axes_key, possible_readings(array.shape.size())));
}

}  // namespace hpctrain::data
