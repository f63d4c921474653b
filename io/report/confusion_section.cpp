#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "io/report/drawing/chart.hpp"
#include "io/report/drawing/words.hpp"
#include "io/report/sections.hpp"

namespace hpctrain::report {
namespace {

using Counts = std::vector<std::vector<double>>;

constexpr size_t most_classes_in_figures = 20;

double sum_of(const std::vector<double>& row) { return std::accumulate(row.begin(), row.end(), 0.0); }

std::string format_count(double count) { return count < 1e5 ? figure(count, 5) : abridged(count, 3); }

/// The square root makes rare mistakes visible.
double shade_of(double count, double labelled) { return count > 0 ? std::sqrt(count / labelled) : 0; }

Markup recall_of(const Counts& counts, size_t label) {
  const double labelled = sum_of(counts[label]);
  return labelled > 0 ? meter(counts[label][label] / labelled, percent(counts[label][label] / labelled, 1)) : dash;
}

Markup matrix_figure(int64_t step, const Markup& matrix) {
  Markup legend = legend_key("right", "right");
  return html(
      R"(<figure><figcaption><b>Labels by predictions <small>at step {}</small></b><span class="legend">{}</span></figcaption>
{}{}</figure>
)",
      grouped(step), legend += legend_key("wrong", "wrong"), matrix,
      note("A row is a label, and a column a prediction. Each cell is shaded by its share of its row."));
}

Markup matrix_of_figures(const Counts& counts) {
  constexpr double darkest = 0.6;  // The figures can still be read on this shade.
  Markup table = html(R"(<div class="scroll"><table class="matrix"><tr><th></th>)");
  for (size_t predicted = 0; predicted < counts.size(); ++predicted) table.add("<th>{}</th>", predicted);
  table.add("<th class=\"recall\">Recall</th></tr>\n");
  for (size_t label = 0; label < counts.size(); ++label) {
    const double labelled = sum_of(counts[label]);
    table.add("<tr><th>{}</th>", label);
    for (size_t predicted = 0; predicted < counts.size(); ++predicted) {
      const double count = counts[label][predicted];
      if (count == 0) {
        table.add("<td><small>0</small></td>");
        continue;
      }
      table.add(R"(<td class="{}" style="--shade:{}" title="{} of class {} taken for {}">{}</td>)",
                label == predicted ? "right" : "wrong", figure(darkest * shade_of(count, labelled), 2),
                percent(count / labelled, 1), label, predicted, format_count(count));
    }
    table.add("<td class=\"recall\">{}</td></tr>\n", recall_of(counts, label));
  }
  return table.add("</table></div>\n");
}

/// Draws one path for each shade, with a stroke for each run of like cells.
Markup shaded_cells(const Counts& counts) {
  constexpr int shades = 8;
  std::array<std::string, 2 * shades + 1> paths;  // The paths are for empty cells, then mistakes, then the diagonal.
  for (size_t label = 0; label < counts.size(); ++label) {
    const double labelled = sum_of(counts[label]);
    const auto path_of = [&](size_t predicted) {
      const int shade = static_cast<int>(std::ceil(shades * shade_of(counts[label][predicted], labelled)));
      return shade > 0 && label == predicted ? shades + shade : shade;
    };
    for (size_t first = 0, end = 1; first < counts.size(); first = end++) {
      while (end < counts.size() && path_of(end) == path_of(first)) ++end;
      paths.at(path_of(first)) += fmt::format("M{} {}h{}", first, label, end - first);
    }
  }
  Markup cells;
  for (int index = 1; index < std::ssize(paths); ++index) {
    if (paths.at(index).empty()) continue;
    cells.add("<path class=\"{}\" opacity=\"{}\" d=\"{}\"/>\n", index > shades ? "right" : "wrong",
              figure(((index - 1) % shades + 1.0) / shades), paths.at(index));
  }
  return cells;
}

Markup matrix_of_shades(const Counts& counts) {
  const size_t classes = counts.size();
  Markup ticks;
  for (size_t index = 0; index<classes; index += classes> 64 ? 20 : classes > 32 ? 10 : 5) {
    const Markup at = extent((static_cast<double>(index) + 0.5) / static_cast<double>(classes));
    ticks.add(R"(<line class="grid" x2="100%" y1="{}" y2="{}"/><line class="grid" x1="{}" x2="{}" y2="100%"/>)", at, at,
              at, at);
    ticks.add(
        "<text class=\"x\" x=\"{}\" y=\"-6\">{}</text><text class=\"y\" x=\"-6\" y=\"{}\" dy=\".35em\">{}</text>\n", at,
        index, at, index);
  }
  return html(R"(<div class="plot map" style="padding-left:4ch;padding-bottom:0">
<svg role="img" aria-label="Confusion matrix">{}<svg viewBox="0 -0.5 {} {}">
{}</svg></svg></div>
)",
              ticks, classes, classes, shaded_cells(counts));
}

Markup class_table(const Counts& counts) {
  Table table({{"Class", Column::Holds::numbers},
               {"Labelled", Column::Holds::numbers},
               {"Recall"},
               {"Most often mistaken for"}});
  for (size_t label = 0; label < counts.size(); ++label) {
    std::vector<double> mistakes = counts[label];
    mistakes[label] = 0;
    const auto worst = std::ranges::max_element(mistakes);
    const double labelled = sum_of(counts[label]);
    table.add_row({label, format_count(labelled), recall_of(counts, label),
                   *worst > 0
                       ? html("class {} <small>({})</small>", worst - mistakes.begin(), percent(*worst / labelled, 1))
                       : dash});
  }
  return table.draw();
}

}  // namespace

Markup confusion_section(const Confusion& confusion) {
  const auto& [step, counts] = confusion;
  if (counts.empty()) return {};
  return section("confusion", "Confusion matrix",
                 counts.size() <= most_classes_in_figures
                     ? matrix_figure(step, matrix_of_figures(counts))
                     : side_by_side(matrix_figure(step, matrix_of_shades(counts)) += class_table(counts)));
}

}  // namespace hpctrain::report
