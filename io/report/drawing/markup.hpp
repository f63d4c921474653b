#pragma once

#include <concepts>
#include <initializer_list>
#include <string>
#include <string_view>

namespace hpctrain::report {

/// Markup with a "{}" for each of `holes` values. It must be a compile-time constant, so user text cannot add tags.
template <size_t holes>
struct Pattern {
  consteval Pattern(const char* literal) : text(literal) {
    size_t found = 0;
    for (size_t at = 0; at + 1 < text.size(); ++at) found += text[at] == '{' && text[at + 1] == '}' ? 1 : 0;
    if (found != holes) throw "the pattern must have a {} for each value";
  }

  std::string_view text;
};

/// A piece of HTML or SVG. A string becomes one only by being escaped, which suits both content and quoted attributes;
/// tags come only from patterns. A real number must be put into words first, since it may not be finite.
class Markup {
 public:
  Markup() = default;
  /// Bytes that are not UTF-8 are taken for Latin-1, and control characters are replaced.
  Markup(std::string_view text);
  Markup(const std::string& text) : Markup(std::string_view(text)) {}
  Markup(const char* text) : Markup(std::string_view(text)) {}
  Markup(std::integral auto number) : source_(std::to_string(number)) {}

  template <typename... Values>
  Markup& add(Pattern<sizeof...(Values)> pattern, const Values&... values) {
    return fill(pattern.text, {Markup(values)...});
  }
  Markup& operator+=(const Markup& more);

  bool empty() const { return source_.empty(); }
  const std::string& source() const { return source_; }

 private:
  Markup& fill(std::string_view pattern, std::initializer_list<Markup> values);

  std::string source_;
};

template <typename... Values>
Markup html(Pattern<sizeof...(Values)> pattern, const Values&... values) {
  Markup made;
  made.add(pattern, values...);
  return made;
}

}  // namespace hpctrain::report
