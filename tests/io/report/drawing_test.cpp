#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "io/report/drawing/chart.hpp"
#include "io/report/drawing/words.hpp"
#include "io/report/sweep_charts.hpp"

namespace hpctrain::report {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<std::string> labels_of(const Scale& scale) {
  std::vector<std::string> labels;
  for (const Tick& tick : scale.ticks()) labels.push_back(tick.label);
  return labels;
}

TEST(Markup, EscapesAllButItsPatterns) {
  static_assert(!std::is_constructible_v<Pattern<0>, std::string>);
  static_assert(!std::is_constructible_v<Markup, double>);
  EXPECT_EQ(html(R"(<a title="{}">{}{}</a>)", "\"'{}", std::string("<b>&amp;"), html("<i>{}</i>", 7)).source(),
            R"(<a title="&quot;&#39;{}">&lt;b&gt;&amp;amp;<i>7</i></a>)");
}

TEST(Markup, GivesUtf8WithoutControlCharacters) {
  EXPECT_EQ(Markup("caf\xe9 \u65e5\xc3<").source(), "caf\u00e9 \u65e5\u00c3&lt;");
  EXPECT_EQ(Markup(std::string("a\0\x1b\n", 4)).source(), "a\ufffd\ufffd\n");
}

TEST(Words, AreShortAndFinite) {
  EXPECT_EQ(figure(2.5e-5), "2.5e-5");
  EXPECT_EQ(padded_figure(0.91), "0.9100");
  EXPECT_EQ(grouped(-1234567), "-1,234,567");
  EXPECT_EQ(abridged(12500, 3), "12.5k");
  EXPECT_EQ(abridged(999999, 3), "1M");
  EXPECT_EQ(shortened("\u00e9\u00e9\u00e9\u00e9", 3), "\u00e9\u00e9\u2026");
  EXPECT_EQ(shortened("abc", 3), "abc");
  for (const double bad : {std::nan(""), HUGE_VAL, -HUGE_VAL}) {
    for (const std::string& text :
         {figure(bad), padded_figure(bad), abridged(bad, 3), percent(bad, 1), duration(bad), date_and_time(bad)})
      EXPECT_EQ(text, dash);
  }
}

TEST(Scale, HasRoundTicks) {
  EXPECT_THAT(labels_of(Scale::fitting({0.87, 0.92})), ElementsAre("0.87", "0.88", "0.89", "0.90", "0.91", "0.92"));
  EXPECT_THAT(labels_of(Scale::from_zero({3e-4})), ElementsAre("0", "1e-4", "2e-4", "3e-4"));
  EXPECT_THAT(labels_of(Scale::counting(0, 46900)), ElementsAre("0", "10k", "20k", "30k", "40k"));
  EXPECT_THAT(labels_of(Scale::counting(1, 2)), ElementsAre("1", "2"));
  EXPECT_THAT(labels_of(Scale::fitting({1e-4, 1e-2, 1})), ElementsAre("1e-4", "0.001", "0.01", "0.1", "1"));
}

TEST(Scale, IsLogarithmicOnlyWhereThatSpreadsTheValues) {
  EXPECT_TRUE(Scale::fitting({32, 64, 128, 256}).is_logarithmic());
  EXPECT_TRUE(Scale::fitting({0.5, 0.6, 0.7, 1e30}).is_logarithmic());
  EXPECT_FALSE(Scale::fitting({0.01, 0.3, 0.5, 0.7, 0.9}).is_logarithmic());
  EXPECT_FALSE(Scale::fitting({0, 1e-3, 1}).is_logarithmic());
}

void expect_sound(const Scale& scale, const std::vector<double>& values) {
  SCOPED_TRACE(::testing::PrintToString(values) + ::testing::PrintToString(labels_of(scale)));
  EXPECT_THAT(scale.ticks().size(), ::testing::AllOf(::testing::Ge(2U), ::testing::Le(7U)));
  for (size_t index = 1; index < scale.ticks().size(); ++index) {
    EXPECT_LT(scale.ticks()[index - 1].value, scale.ticks()[index].value);
    EXPECT_NE(scale.ticks()[index - 1].label, scale.ticks()[index].label);
  }
  for (const Tick& tick : scale.ticks()) EXPECT_THAT(tick.label, ::testing::MatchesRegex("[-0-9.e]{1,12}[kMGT]?"));
  for (const double value : values) EXPECT_TRUE(scale.place(value) >= 0 && scale.place(value) <= 1);
}

TEST(Scale, IsValidForAnyFiniteValues) {
  using Limits = std::numeric_limits<double>;
  std::vector<double> values{0};
  for (const double size : {Limits::denorm_min(), 1e-300, 3e-9, 1e-3, 0.07, 1.0, 1 + 1e-15, 1.0003, 8.5, 140.0, 9999.0,
                            1e6, 7e14, 1e38, Limits::max()})
    values.insert(values.end(), {size, -size});
  for (const double first : values) {
    for (const double second : values) {
      expect_sound(Scale::fitting({first, second}), {first, second});
      expect_sound(Scale::from_zero({first, second}), {first, second});
    }
  }
}

TEST(Curve, KeepsItsEndsAndSpikesWhenThinned) {
  Curve curve;
  for (int step = 0; step < 100000; ++step) curve.push_back({1.0 * step, std::sin(step)});
  curve[777].y = 50;
  curve[778].y = -50;
  const Curve thin = thinned(curve, 100);
  EXPECT_LE(thin.size(), 202U);
  EXPECT_TRUE(std::ranges::is_sorted(thin, {}, &Point::x));
  EXPECT_THAT(thin, ::testing::IsSupersetOf({curve.front(), curve[777], curve[778], curve.back()}));
}

TEST(Curve, HasATrendThatIgnoresSpikesAndAFirstBest) {
  const Curve curve{{1, 5}, {2, 900}, {3, 4}, {4, 1}, {5, 2}, {6, 1}};
  EXPECT_THAT(medians(curve, 2), ElementsAre(Point{2, 5}, Point{5, 1}));
  EXPECT_EQ(best_of(curve, false).x, 4);
  EXPECT_EQ(best_of(curve, true).x, 2);
}

TEST(Chart, LeavesAGapAtABreak) {
  Chart chart({Scale::named({"a", "b", "c", "d"})}, {Scale::named({"e"})});
  chart.add_line({{0, 0}, {1, 0}, {2, 0}, {3, 0}}, "training", "", {1});
  EXPECT_THAT(chart.draw("", "").source(), HasSubstr("M1250 5000h0L3750 5000M6250 5000h0L8750 5000"));
}

/// The charts of trials that ended with these scores, best first.
std::string charts_of(const std::string& metric, const std::vector<double>& scores) {
  sweep::SweepState sweep;
  sweep.keys = {"optimizer.name"};
  sweep.metric = metric;
  std::vector<sweep::LeaderboardEntry> leaderboard;
  TrialCurves curves;
  for (const double score : scores) {
    const int64_t trial = std::ssize(leaderboard);
    sweep.trials.push_back({{"sgd"}, 1, {}});
    leaderboard.push_back({trial, sweep::TrialStatus::finished, sweep::RungResult{1, 1, true, {{metric, score}}}});
    curves[trial] = {{1, score}};
  }
  return sweep_charts(sweep, leaderboard, curves).source();
}

TEST(SweepCharts, KeepAHopelessTrialFromFlatteningTheRest) {
  EXPECT_THAT(
      charts_of("accuracy", {0.93, 0.9, 0.89, 0.87, 0.1}),
      AllOf(HasSubstr(">0.88<"), Not(HasSubstr(">0.4<")), HasSubstr("leaves out 1 trial"), HasSubstr("trial-004")));
  EXPECT_THAT(charts_of("loss", {0.21, 0.22, 0.26, 2.3, 40}),
              AllOf(HasSubstr(">0.24<"), HasSubstr("leaves out 2 trials")));
}

TEST(SweepCharts, FitTrialsThatAreCloseOrEvenlySpread) {
  EXPECT_THAT(charts_of("accuracy", {0.9302, 0.9301, 0.93, 0.92, 0.88}), Not(HasSubstr("leaves out")));
  EXPECT_THAT(charts_of("accuracy", {0.9, 0.7, 0.5, 0.3, 0.1}), Not(HasSubstr("leaves out")));
}

}  // namespace
}  // namespace hpctrain::report
