#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/text.hpp"
#include "io/config/syntax/spelling.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {

// A dataset may have any name, so only the files can tell a name from syntax.
ValueParser<std::string> selections() {
  const auto parse = [](const Entry& entry) {
    if (unquoted(entry.value) || list_items(entry.value).size() < 2) return text_of(entry);
    Entry whole = entry;
    whole.value = "(" + entry.value + ")";
    const std::string text = text_of(whole);
    return std::string(trim_blanks(text.substr(1, text.size() - 2)));
  };
  return {"a dataset's path, or a list of selections", parse, spelled};
}

ValueParser<std::string> axis_letters() {
  const auto parse = [](const Entry& entry) {
    std::vector<std::string> lists = split(word_of(entry), ',');
    for (std::string& axes : lists) {
      if (axes == "auto") continue;
      for (char& letter : axes) {
        const size_t known = std::string_view("ntcdhw").find(letter);
        letter = known == std::string_view::npos ? '?' : "NTCDHW"[known];
      }
      const auto is_wrong = [&](char letter) { return letter == '?' || std::ranges::count(axes, letter) > 1; };
      if (!axes.empty() && std::ranges::none_of(axes, is_wrong)) continue;
      entry.refuse("is not a list of axes",
                   "Use N (sample), T (time), C (channel), D, H and W, each at most once and in stored order, as in "
                   "NHWC. Commas separate those of several selections.");
    }
    if (lists.empty()) entry.refuse("is not a list of axes", "Write letters, as in NHWC.");
    return join(lists, ", ");
  };
  return {"letters from NTCDHW, once or for each selection", parse, spelled};
}

ValueParser<Fill> fills() {
  const ValueParser<std::vector<double>> numbers = possibly_empty("none", reals({"", [](double) { return true; }}));
  return {numbers.accepts + ", or mean",
          [=](const Entry& entry) {
            return is_word(entry, "mean") ? Fill{{}, true} : Fill{numbers.parse(entry)};
          },
          [=](const Fill& fill) { return fill.with_mean ? "mean" : numbers.print(fill.values); }, numbers.numbers};
}

ValueParser<std::vector<double>> missing_marks() {
  const auto parse = [](const Entry& entry) {
    std::vector<double> marks;
    for (const std::string& word : words_of(entry)) {
      const std::optional<double> mark =
          lower_case(word) == "nan" ? std::numeric_limits<double>::quiet_NaN() : parse_finite(word);
      if (!mark) entry.refuse("is not a list of marks", "Write stored numbers or nan, as in `nan, -9999`.");
      marks.push_back(*mark);
    }
    return marks;
  };
  const auto print = [](const std::vector<double>& marks) {
    std::vector<std::string> words(marks.size());
    std::ranges::transform(marks, words.begin(), [](double mark) { return fmt::format("{}", mark); });
    return join(words, ", ");
  };
  return {"a list of numbers or nan", parse, print};
}

ValueParser<InputFunction> input_functions() {
  return choice<InputFunction>({{"none", InputFunction::none}, {"log1p", InputFunction::log1p}});
}

ValueParser<Normalize> normalizations() {
  return choice<Normalize>(
      {{"none", Normalize::none}, {"channels", Normalize::channels}, {"samples", Normalize::samples}});
}

}  // namespace hpctrain::config
