#include "io/data/conventions/dimension_roles.hpp"

#include <algorithm>
#include <initializer_list>

#include "core/text.hpp"
#include "io/data/axes.hpp"

namespace hpctrain::data {
namespace {

/// Whether one of the name's words, as `lon` in `lon_u`, is among these.
bool has_word(const std::string& name, std::initializer_list<std::string_view> words) {
  std::string letters = lower_case(name);
  std::ranges::replace_if(
      letters, [](char letter) { return letter < 'a' || letter > 'z'; }, ' ');
  return std::ranges::any_of(split(letters, ' '),
                             [&](const std::string& word) { return std::ranges::count(words, word) > 0; });
}

bool names_series(const std::string& name) {
  return has_word(name,
                  {"member", "number", "realization", "ensemble", "sample", "samples", "trajectory", "run", "batch"});
}

bool names_channels(const std::string& name) {
  return has_word(name, {"level", "lev", "plev", "channel", "channels", "variable", "band", "component", "feature"});
}

}  // namespace

char direction_of(const std::string& name) {
  if (has_word(name, {"lon", "longitude", "x", "rlon", "nlon", "nx", "west", "xi", "xh", "xc", "ni"})) return 'x';
  if (has_word(name, {"lat", "latitude", "y", "rlat", "nlat", "ny", "south", "eta", "yh", "yc", "nj"})) return 'y';
  return lower_case(name) == "z" ? 'z' : '\0';
}

std::optional<std::string> axes_by_dimensions(const std::vector<Dimension>& dimensions, bool has_windows,
                                              bool has_scalar_time) {
  constexpr char spatial = 'S';
  const auto is_horizontal = [](const Dimension& one) {
    return direction_of(one.name) == 'x' || direction_of(one.name) == 'y';
  };
  const bool has_grid = std::ranges::any_of(dimensions, is_horizontal);
  const auto time = static_cast<size_t>(std::ranges::find(dimensions, true, &Dimension::is_time) - dimensions.begin());
  const bool has_time = time < dimensions.size();
  if (!has_grid && !has_time) return std::nullopt;
  const bool has_steps = has_time && (has_windows || time == 0 || has_grid);

  std::string letters;
  for (size_t axis = 0; axis < dimensions.size(); ++axis) {
    const std::string& name = dimensions[axis].name;
    const bool leads = axis == 0 && (has_time || !has_scalar_time) && !names_channels(name);
    if (axis == time) {
      letters += has_steps ? 'T' : spatial;
    } else if (direction_of(name) != 0) {
      letters += spatial;
    } else if ((leads || names_series(name)) && !find_axis(letters, 'N')) {
      letters += 'N';
    } else {
      letters += has_grid || names_channels(name) ? 'C' : '?';
    }
  }
  // Without a grid, one dimension holds features, and two make a map.
  const auto unknown = std::ranges::count(letters, '?');
  std::ranges::replace(letters, '?', unknown == 1 && !find_axis(letters, 'C') ? 'C' : spatial);
  const auto rank = static_cast<size_t>(std::ranges::count(letters, spatial));
  if (unknown > 2 || rank > 3) return std::nullopt;
  for (const char letter : spatial_letters(rank)) letters[letters.find(spatial)] = letter;
  return letters;
}

}  // namespace hpctrain::data
