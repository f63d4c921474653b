#include "io/report/drawing/chart.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "io/report/drawing/words.hpp"

namespace hpctrain::report {
namespace {

/// The width and the height of the space that paths are drawn in.
constexpr int path_units = 10000;

long to_units(double share) { return std::lround(share * path_units); }

std::string with_kind(const Axis& axis) {
  if (!axis.scale.is_logarithmic()) return axis.name;
  return axis.name.empty() ? "log scale" : axis.name + " (log scale)";
}

}  // namespace

Markup legend_key(std::string_view style, std::string_view name) {
  return html(R"(<span><i class="{}"></i>{}</span>)", style, name);
}

Markup extent(double share) { return percent(share > 0 ? std::min(share, 1.0) : 0, 2); }

Markup Chart::across(double x) const { return extent(x_.scale.place(x)); }
Markup Chart::down(double y) const { return extent(1 - y_.scale.place(y)); }

void Chart::add_line(const Curve& curve, std::string_view style, std::string_view tip,
                     const std::vector<double>& breaks) {
  if (curve.empty()) return;
  std::string path;
  for (size_t index = 0; index < curve.size(); ++index) {
    const Point& point = curve[index];
    const bool starts =
        index == 0 || std::ranges::lower_bound(breaks, curve[index - 1].x) != std::ranges::lower_bound(breaks, point.x);
    // A stroke of zero length makes an isolated point visible.
    path += fmt::format("{}{} {}{}", starts ? 'M' : 'L', to_units(x_.scale.place(point.x)),
                        to_units(1 - y_.scale.place(point.y)), starts ? "h0" : "");
  }
  paths_.add("<path class=\"{}\" d=\"{}\"><title>{}</title></path>\n", style, path, tip);
}

void Chart::add_dot(Point point, std::string_view style, std::string_view tip) {
  marks_.add("<circle class=\"{}\" cx=\"{}\" cy=\"{}\" r=\"3\"><title>{}</title></circle>\n", style, across(point.x),
             down(point.y), tip);
}

void Chart::add_cloud(const std::vector<Point>& points, std::string_view style) {
  constexpr long cell = path_units / 100;
  std::set<std::pair<long, long>> taken;
  std::string path;
  for (const Point& point : points) {
    const long x = to_units(x_.scale.place(point.x));
    const long y = to_units(1 - y_.scale.place(point.y));
    if (taken.emplace(x / cell, y / (2 * cell)).second) path += fmt::format("M{} {}h0", x, y);
  }
  if (!path.empty()) paths_.add("<path class=\"cloud {}\" d=\"{}\"/>\n", style, path);
}

void Chart::add_best(Point point, std::string_view words, bool above) {
  const double place = x_.scale.place(point.x);
  const char* const anchor = place > 0.8 ? "end" : place < 0.2 ? "start" : "middle";
  const bool has_room_below = y_.scale.place(point.y) > 0.12;
  marks_.add(R"(<circle class="ring" cx="{}" cy="{}" r="7"/>)", across(point.x), down(point.y));
  marks_.add("<text class=\"callout\" x=\"{}\" y=\"{}\" dy=\"{}\" text-anchor=\"{}\">{}</text>\n", across(point.x),
             down(point.y), above || !has_room_below ? -12 : 21, anchor, words);
}

void Chart::add_rule(double x, std::string_view label, std::string_view tip) {
  const double place = x_.scale.place(x);
  if (place - last_rule_ < 0.005) return;
  last_rule_ = place;
  rules_.add(R"(<line class="rule" x1="{}" x2="{}" y2="100%"><title>{}</title></line>)", across(x), across(x), tip);
  if (place - last_label_ < 0.027 * static_cast<double>(label.size() + 1)) return;
  last_label_ = place;
  rules_.add("<text x=\"{}\" y=\"-5\" text-anchor=\"middle\">{}</text>\n", across(x), label);
}

void Chart::add_key(std::string_view style, std::string_view name) {
  if (keyed_.emplace(style).second) legend_ += legend_key(style, name);
}

Markup Chart::draw_axes() const {
  Markup axes;
  for (const auto& [value, label] : y_.scale.ticks()) {
    axes.add(R"(<line class="grid" x2="100%" y1="{}" y2="{}"/>)", down(value), down(value));
    axes.add("<text class=\"y\" x=\"-7\" y=\"{}\" dy=\".35em\">{}</text>\n", down(value),
             shortened(label, longest_tick_label));
  }
  for (const auto& [value, label] : x_.scale.ticks()) {
    axes.add(R"(<line class="grid" x1="{}" x2="{}" y2="100%"/>)", across(value), across(value));
    axes.add("<text class=\"x\" x=\"{}\" y=\"100%\" dy=\"17\">{}</text>\n", across(value), label);
  }
  axes.add(R"(<line class="axis" y2="100%"/><line class="axis" x2="100%" y1="100%" y2="100%"/>)");
  return axes.add("<text x=\"50%\" y=\"100%\" dy=\"34\" text-anchor=\"middle\">{}</text>\n", with_kind(x_));
}

Markup Chart::draw(std::string_view id, std::string_view title, std::string_view note) const {
  size_t label_width = 5;
  for (const Tick& tick : y_.scale.ticks())
    label_width = std::clamp(tick.label.size(), label_width, longest_tick_label);
  Markup drawn = html(R"(<figure id="{}"><figcaption><b>{} <small>{}</small></b><span class="legend">{}</span>)", id,
                      title, with_kind(y_), legend_);
  drawn.add("</figcaption>\n<div class=\"plot\" style=\"padding-left:{}ch\"><svg role=\"img\" aria-label=\"{}\">\n{}{}",
            label_width + 1, title, draw_axes(), rules_);
  drawn.add("<svg viewBox=\"0 0 {} {}\" preserveAspectRatio=\"none\">\n{}</svg>\n{}</svg></div>", path_units,
            path_units, paths_, marks_);
  if (!note.empty()) drawn.add(R"(<p class="note">{}</p>)", note);
  return drawn.add("</figure>\n");
}

}  // namespace hpctrain::report
