#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>

#include "io/report/drawing/words.hpp"
#include "io/report/sections.hpp"

namespace hpctrain::report {
namespace {

using Palette = std::function<std::string(float)>;

/// Class 0 is black. The others are Okabe and Ito's colours, which the colour-blind can tell apart, and then further
/// hues.
std::string colour_of_class(float number) {
  constexpr std::array colours{"#000", "#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7"};
  if (number >= 0 && number < colours.size()) return colours[static_cast<size_t>(number)];
  return fmt::format("hsl({:.0f},60%,60%)", std::fmod(137.5 * number, 360));
}

/// It spans the 1st to the 99th percentile, so that a few outliers do not darken the rest.
Palette greys_for(std::vector<float> values) {
  std::erase_if(values, [](float value) { return !std::isfinite(value); });
  if (values.empty()) values = {0};
  std::ranges::sort(values);
  size_t cut = values.size() / 100;
  if (values[cut] == values[values.size() - 1 - cut]) cut = 0;
  const double least = values[cut], range = values[values.size() - 1 - cut] - least;
  return [=](float value) {
    return fmt::format("#{0:x}{0:x}{0:x}",
                       std::lround(15 * std::clamp((value - least) / (range > 0 ? range : 1), 0.0, 1.0)));
  };
}

/// Blue is too low and red too high, in full from the 99th percentile of the sizes on.
Palette diverging_for(std::vector<float> errors) {
  std::erase_if(errors, [](float error) { return !std::isfinite(error); });
  std::ranges::sort(errors, {}, [](float error) { return std::abs(error); });
  const double full = errors.empty() ? 0 : std::abs(errors[errors.size() * 99 / 100]);
  return [=](float error) {
    const long pale = 15 - std::lround(15 * std::min(std::abs(error) / (full > 0 ? full : 1), 1.0));
    return error > 0 ? fmt::format("#f{0:x}{0:x}", pale) : fmt::format("#{0:x}{0:x}f", pale);
  };
}

/// One path for each colour, made of the runs that it has in each row.
Markup picture(const char* name, const std::vector<float>& values, int64_t width, const Palette& palette) {
  std::vector<std::string> colours;
  colours.reserve(values.size());
  for (const float value : values) colours.push_back(std::isfinite(value) ? palette(value) : "#888");
  std::map<std::string, std::string> runs;
  for (int64_t first = 0, end = 0; first < std::ssize(values); first = end) {
    for (end = first + 1; end % width != 0 && colours[end] == colours[first];) ++end;
    runs[colours[first]] += fmt::format("M{} {}h{}", first % width, first / width, end - first);
  }
  Markup paths;
  for (const auto& [colour, path] : runs) paths.add(R"(<path stroke="{}" d="{}"/>)", colour, path);
  const int64_t height = std::ssize(values) / width;
  return html(R"(<div><svg role="img" aria-label="{}" viewBox="0 -0.5 {} {}" preserveAspectRatio="none" )"
              R"(style="aspect-ratio:{}/{}">{}</svg>{}</div>)",
              name, width, height, width, std::max(height, width / 8), paths, name);
}

Markup slice_figure(const output::Slice& slice, bool of_classes) {
  const Palette of_targets = of_classes ? Palette(colour_of_class) : greys_for(slice.truth);
  Markup pictures = picture("Input", slice.input, slice.width, greys_for(slice.input));
  pictures += picture("Truth", slice.truth, slice.width, of_targets);
  std::vector<float> prediction = slice.prediction, errors(prediction.size());
  for (size_t place = 0; !of_classes && place < errors.size(); ++place) {
    errors[place] = prediction[place] - slice.truth[place];
    if (std::isnan(slice.truth[place])) prediction[place] = slice.truth[place];
  }
  pictures += picture("Prediction", prediction, slice.width, of_targets);
  if (!of_classes) pictures += picture("Error", errors, slice.width, diverging_for(errors));
  return html("<figure><figcaption>{} <small>row {}{}</small></figcaption>\n<div class=\"slices\">{}</div></figure>\n",
              std::filesystem::path(slice.file).filename().string(), slice.row,
              slice.depth < 0 ? "" : fmt::format(", slice {}", slice.depth), pictures);
}

}  // namespace

Markup slices_section(const output::Slices& slices) {
  if (slices.slices.empty()) return {};
  Markup figures = note(
      fmt::format("After step {}. {}", grouped(slices.step),
                  slices.of_classes ? "Class 0 is black, and an ignored label grey."
                                    : "The maps are of the first channel. Truth and prediction share one scale. An "
                                      "error is red where the prediction is too high, and blue where it is too low."));
  for (const output::Slice& slice : slices.slices) figures += slice_figure(slice, slices.of_classes);
  return section("slices", "Validation slices", figures);
}

}  // namespace hpctrain::report
