#include "io/report/drawing/layout.hpp"

#include <algorithm>
#include <array>
#include <ctime>

#include "io/report/drawing/chart.hpp"
#include "io/report/drawing/style_sheet.hpp"
#include "io/report/drawing/words.hpp"

namespace hpctrain::report {
namespace {

Markup alignment(const Column& column) {
  if (column.holds == Column::Holds::words) return {};
  return html(R"( class="{}")", column.holds == Column::Holds::numbers ? "n" : "prose");
}

Markup draw_heading(const Heading& heading) {
  Markup drawn = html("<header>\n<p class=\"kind\">hpctrain {}</p>\n<div class=\"name\"><h1>{}</h1>{}</div>\n",
                      heading.kind, heading.name, badge(heading.state));
  if (!heading.remark.empty()) drawn.add("<p class=\"remark\">{}</p>\n", heading.remark);
  Markup facts;
  for (const auto& [name, value, detail] : heading.facts)
    facts.add("<div><dt>{}</dt><dd>{}</dd><dd class=\"note\">{}</dd></div>\n", name, value, detail);
  return drawn.add("<dl>\n{}</dl>\n</header>\n", facts);
}

}  // namespace

Markup page(const Heading& heading, const Markup& sections) {
  return html(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{} - hpctrain {}</title>
{}
</head>
<body>
{}<main>
{}</main>
<footer class="note">Drawn at {}. To draw it again, give this folder to <code>hpctrain report</code>.</footer>
</body>
</html>
)",
              heading.name, heading.kind, style_sheet(), draw_heading(heading), sections,
              date_and_time(static_cast<double>(std::time(nullptr))));
}

Markup section(std::string_view id, std::string_view title, const Markup& content) {
  return content.empty() ? content : html("<section id=\"{}\">\n<h2>{}</h2>\n{}</section>\n", id, title, content);
}

Markup side_by_side(const Markup& figures) {
  return figures.empty() ? figures : html("<div class=\"figures\">\n{}</div>\n", figures);
}

Markup note(std::string_view text) { return text.empty() ? Markup() : html("<p class=\"note\">{}</p>\n", text); }

Markup badge(const State& state) {
  constexpr std::array tones{"good", "open", "bad", "quiet"};
  return html(R"(<span class="state {}">{}</span>)", tones.at(static_cast<size_t>(state.tone)), state.words);
}

Markup meter(double share, std::string_view words) {
  return html(R"(<span class="meter"><i style="width:{}"></i></span>{})", extent(share), words);
}

void Table::add_row(const std::vector<Markup>& cells) {
  rows_.add("<tr>");
  for (size_t index = 0; index < std::min(cells.size(), columns_.size()); ++index)
    rows_.add("<td{}>{}</td>", alignment(columns_[index]), cells[index]);
  rows_.add("</tr>\n");
}

Markup Table::draw() const {
  if (rows_.empty()) return {};
  Markup names;
  for (const Column& column : columns_) names.add("<th{}>{}</th>", alignment(column), column.name);
  return html("<div class=\"frame\"><table>\n<thead><tr>{}</tr></thead>\n<tbody>\n{}</tbody></table></div>\n", names,
              rows_);
}

}  // namespace hpctrain::report
