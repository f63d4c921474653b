#include "io/data/selections/selection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"

namespace hpctrain::data {
namespace {

/// Editors turn quotes into curly ones, so any quote closes any other.
constexpr std::array<std::string_view, 6> quotes{"'", "\"", "\u2018", "\u2019", "\u201c", "\u201d"};

size_t quote_length(std::string_view text) {
  const auto* const found = std::ranges::find_if(quotes, [&](std::string_view one) { return text.starts_with(one); });
  return found == quotes.end() ? 0 : found->size();
}

class SelectionParser {
 public:
  SelectionParser(const std::string& text, std::string_view key) : text_(text), key_(key) { result_.text = text; }

  Selection parse() && {
    result_.is_cosine = take("cos(");
    const std::string_view ends = result_.is_cosine ? "[]@)" : "[]@";
    const std::optional<std::string> name = quoted();
    result_.dataset = name ? *name : word(ends);
    if (!name) result_.wildcards = std::ranges::count(result_.dataset, '*');
    if (take("@")) {
      result_.attribute = quoted_or_word(ends, "the name of an attribute");
    } else if (result_.dataset.empty()) {
      refuse("the name of a dataset");
    }
    while (take("[")) brackets();
    if (result_.is_cosine && !take(")")) refuse("`)`");
    if (!rest().empty()) refuse("a comma, or the end");
    return std::move(result_);
  }

 private:
  std::string_view rest() {
    at_ = std::min(text_.find_first_not_of(" \t", at_), text_.size());
    return std::string_view(text_).substr(at_);
  }

  bool take(std::string_view mark) {
    if (!rest().starts_with(mark)) return false;
    at_ += mark.size();
    return true;
  }

  [[noreturn]] void refuse(std::string_view wanted) const {
    constexpr size_t context = 60;
    const size_t from = at_ - std::min(at_, context);
    throw Error(ExitCode::bad_config,
                fmt::format("{} has a selection that does not parse: at character {}, marked ^ in `{}^{}`, it needs {}",
                            key_, at_ + 1, text_.substr(from, at_ - from), text_.substr(at_, context), wanted),
                "Write selections as in z[:, 7], jets[:, 53:58], z[level=500], events['pt'] or data/*@magnitude.");
  }

  std::string word(std::string_view ends) {
    const std::string_view all = rest();
    const std::string_view found = all.substr(0, all.find_first_of(ends));
    at_ += found.size();
    return std::string(trim(found));
  }

  std::optional<std::string> quoted() {
    const size_t opening = quote_length(rest());
    if (opening == 0) return std::nullopt;
    const size_t start = at_ + opening;
    for (at_ = start; at_ < text_.size(); ++at_) {
      const size_t closing = quote_length(std::string_view(text_).substr(at_));
      if (closing == 0) continue;
      if (at_ == start) refuse("a name");
      at_ += closing;
      return text_.substr(start, at_ - closing - start);
    }
    refuse("a closing quote");
  }

  std::string quoted_or_word(std::string_view ends, std::string_view wanted) {
    if (std::optional<std::string> text = quoted()) return *text;
    std::string text = word(ends);
    if (text.empty()) refuse(wanted);
    return text;
  }

  std::optional<int64_t> integer() {
    constexpr int64_t largest = int64_t{1} << 60;
    const std::string_view all = rest();
    const std::string_view digits = all.substr(0, all.find_first_not_of("+-0123456789"));
    if (digits.empty()) return std::nullopt;
    const std::optional<int64_t> number = parse_integer(digits);
    if (!number || *number > largest || *number < -largest) refuse("a whole number");
    at_ += digits.size();
    return number;
  }

  /// Calls `item` for each item of a list whose opening bracket has been taken.
  template <typename Item>
  void items(Item item) {
    do {
      item();
      if (!take(",") && !rest().starts_with(']')) refuse("`,` or `]`");
    } while (!take("]"));
  }

  void brackets() {
    const bool had_indices = !result_.indices.empty();
    items([&] {
      if (quote_length(rest()) > 0) {
        if (!result_.field.empty() || !result_.attribute.empty()) refuse("an index, as it can name only one field");
        result_.field = quoted().value_or("");
        return;
      }
      if (had_indices) refuse("a field's name, as all indices go in one pair of brackets");
      result_.indices.push_back(index());
    });
  }

  Index index() {
    const std::string_view all = rest();
    const size_t mark = all.find_first_of("=,:[]");
    if (mark != std::string_view::npos && all[mark] == '=') return by_values();
    if (!result_.indices.empty() && !result_.indices.back().dimension.empty())
      refuse("NAME=VALUE, as indices by position come first");
    if (all.starts_with("...") && std::ranges::count(result_.indices, Index::Kind::ellipsis, &Index::kind) == 0) {
      take("...");
      return {Index::Kind::ellipsis};
    }
    Index index;
    if (take("[")) {
      index.kind = Index::Kind::list;
      items([&] {
        const std::optional<int64_t> number = integer();
        if (!number) refuse("a whole number");
        index.numbers.push_back(*number);
      });
      return index;
    }
    const std::optional<int64_t> first = integer();
    if (!take(":")) {
      if (!first) refuse("a whole number, a slice, a list, a quoted field or NAME=VALUE");
      return {.kind = Index::Kind::integer, .numbers = {*first}};
    }
    index.start = first;
    index.stop = integer();
    if (take(":")) index.step = integer();
    if (index.step == 0) refuse("a step other than 0");
    return index;
  }

  Index by_values() {
    Index index{.kind = Index::Kind::integer, .dimension = word("=")};
    if (index.dimension.empty()) refuse("the name of a dimension");
    take("=");
    const auto add_value = [&] { index.values.push_back(quoted_or_word(",:[]", "a value of the coordinate")); };
    if (take("[")) {
      index.kind = Index::Kind::list;
      items(add_value);
    } else {
      add_value();
    }
    return index;
  }

  const std::string& text_;
  std::string_view key_;
  size_t at_ = 0;
  Selection result_;
};

}  // namespace

bool has_selection_syntax(std::string_view text) {
  return text.find_first_of("[],*@") != std::string_view::npos || text.starts_with("cos(");
}

std::vector<std::string> split_selections(std::string_view list) {
  std::vector<std::string> items;
  size_t start = 0;
  int64_t depth = 0;
  bool is_quoted = false;
  for (size_t at = 0; at < list.size(); ++at) {
    // An apostrophe within a name opens nothing.
    const bool may_open = depth > 0 || trim(list.substr(start, at - start)).empty();
    if (quote_length(list.substr(at)) > 0 && (is_quoted || may_open)) is_quoted = !is_quoted;
    if (is_quoted) continue;
    depth += list[at] == '[' ? 1 : list[at] == ']' && depth > 0 ? -1 : 0;
    if (list[at] != ',' || depth > 0) continue;
    items.emplace_back(trim(list.substr(start, at - start)));
    start = at + 1;
  }
  const std::string_view last = trim(list.substr(start));
  if (!last.empty() || items.empty()) items.emplace_back(last);
  return items;
}

Selection parse_selection(const std::string& text, std::string_view key) { return SelectionParser(text, key).parse(); }

}  // namespace hpctrain::data
