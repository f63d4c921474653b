#include "io/config/syntax/spelling.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>

#include "io/config/syntax/text_file.hpp"

namespace hpctrain::config {
namespace {

using Marks = std::span<const std::string_view>;

// These characters may end an item. A bar is an ordinary character outside [sweep].
constexpr std::string_view commas = ",";
constexpr std::string_view commas_and_bars = ",|";

constexpr std::array<std::string_view, 13> blank_marks{
    " ", "\t", "\n", "\r", "\v", "\f", "\u00a0", "\u2007", "\u2009", "\u200b", "\u202f", "\u3000", "\ufeff"};
// Editors turn quotes into curly ones of either direction, so any double quote closes any other, as do single ones.
constexpr std::array<std::string_view, 4> double_quotes{"\"", "\u201c", "\u201d", "\u201e"};
constexpr std::array<std::string_view, 4> single_quotes{"'", "\u2018", "\u2019", "\u201a"};

bool is_among(char letter, std::string_view letters) { return letters.find(letter) != std::string_view::npos; }
bool starts_comment(char letter) { return is_among(letter, "#;"); }

/// The length of the mark that starts `text`, or 0.
size_t leading_mark(std::string_view text, Marks marks) {
  const auto found = std::ranges::find_if(marks, [&](std::string_view mark) { return text.starts_with(mark); });
  return found == marks.end() ? 0 : found->size();
}

size_t trailing_mark(std::string_view text, Marks marks) {
  const auto found = std::ranges::find_if(marks, [&](std::string_view mark) { return text.ends_with(mark); });
  return found == marks.end() ? 0 : found->size();
}

bool holds_mark(std::string_view text, Marks marks) {
  return std::ranges::any_of(marks, [&](std::string_view mark) { return text.find(mark) != std::string_view::npos; });
}

size_t skip_blanks(std::string_view text, size_t at) {
  while (const size_t length = leading_mark(text.substr(at), blank_marks)) at += length;
  return at;
}

/// The kind of quote that starts `text`; empty if none does.
Marks opening_quotes(std::string_view text) {
  if (leading_mark(text, double_quotes) > 0) return double_quotes;
  return leading_mark(text, single_quotes) > 0 ? Marks(single_quotes) : Marks();
}

/// Returns the position after the closing quote of the item at `start`, or `start` if the item is not quoted.
size_t skip_quoted(std::string_view text, size_t start, std::string_view separators = commas) {
  const size_t opening = skip_blanks(text, start);
  const Marks quotes = opening_quotes(text.substr(opening));
  for (size_t at = opening + 1; !quotes.empty() && at < text.size(); ++at) {
    const size_t length = leading_mark(text.substr(at), quotes);
    if (length == 0) continue;
    const size_t next = skip_blanks(text, at + length);
    if (next == text.size() || starts_comment(text[next]) || is_among(text[next], separators)) return at + length;
  }
  return start;
}

std::string_view before_comment(std::string_view value, std::string_view separators) {
  size_t quote_end = skip_quoted(value, 0, separators);
  for (size_t at = quote_end; at < value.size();) {
    const bool after_quote = at == quote_end && at > 0 && !is_among(value[at - 1], separators);
    const bool after_blank = trailing_mark(value.substr(0, at), blank_marks) > 0;
    if (starts_comment(value[at]) && (after_blank || after_quote)) return value.substr(0, at);
    if (is_among(value[at++], separators)) at = quote_end = skip_quoted(value, at, separators);
  }
  return value;
}

std::string as_byte_codes(std::string_view bytes) {
  std::string codes;
  for (const unsigned char byte : bytes) codes += fmt::format("${{0x{:02x}}}", byte);
  return codes;
}

}  // namespace

std::string_view trim_blanks(std::string_view text) {
  text.remove_prefix(skip_blanks(text, 0));
  while (const size_t length = trailing_mark(text, blank_marks)) text.remove_suffix(length);
  return text;
}

std::string with_plain_blanks(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const size_t length = leading_mark(text, blank_marks);
    plain += length > 0 ? ' ' : text[0];
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return plain;
}

std::string_view without_comment(std::string_view value) { return before_comment(value, commas); }
std::string_view alternatives_without_comment(std::string_view values) {
  return before_comment(values, commas_and_bars);
}

std::optional<std::string_view> unquoted(std::string_view value) {
  value = trim_blanks(value);
  while (value.ends_with(',')) value = trim_blanks(value.substr(0, value.size() - 1));
  const Marks quotes = opening_quotes(value);
  if (quotes.empty()) return value;
  if (skip_quoted(value, 0) != value.size()) return std::nullopt;
  value.remove_prefix(leading_mark(value, quotes));
  value.remove_suffix(trailing_mark(value, quotes));
  return value;
}

std::vector<std::string_view> list_items(std::string_view value) {
  std::vector<std::string_view> items;
  for (size_t start = 0; start < value.size();) {
    const size_t end = std::min(value.find(',', skip_quoted(value, start)), value.size());
    items.push_back(trim_blanks(value.substr(start, end - start)));
    start = end + 1;
  }
  while (!items.empty() && items.back().empty()) items.pop_back();
  return items;
}

std::vector<std::string_view> alternatives(std::string_view values) {
  std::vector<std::string_view> pieces;
  for (size_t start = 0, item = 0; item <= values.size();) {
    const size_t after_quotes = skip_quoted(values, item, commas_and_bars);
    const size_t end = std::min(values.find_first_of(commas_and_bars, after_quotes), values.size());
    item = end + 1;
    if (end < values.size() && values[end] == ',') continue;
    pieces.push_back(trim_blanks(values.substr(start, end - start)));
    start = item;
  }
  return pieces;
}

std::string spelled(std::string_view text) {
  const bool keeps_accents = to_utf8(text) == text && !holds_mark(text, Marks(double_quotes).subspan(1));
  std::string escaped;
  for (size_t at = 0; at < text.size(); ++at) {
    const auto byte = static_cast<unsigned char>(text[at]);
    const bool special = byte < ' ' || byte == '"' || (byte > '~' && !keeps_accents) || text.substr(at, 2) == "${";
    escaped += special ? as_byte_codes(text.substr(at, 1)) : std::string(1, text[at]);
  }
  const bool needs_quotes = escaped.find_first_of("#;") != std::string::npos || unquoted(escaped) != escaped;
  return needs_quotes ? '"' + escaped + '"' : escaped;
}

std::string spelled_as_item(std::string_view text) {
  const std::string value = spelled(text);
  return value.starts_with('"') || value.find(',') == std::string::npos ? value : '"' + value + '"';
}

std::string as_alternative(std::string_view value) {
  std::string escaped;
  while (!value.empty()) {
    // An apostrophe after a comma could pair with one in a later value.
    const size_t special = value.starts_with('|') ? 1 : leading_mark(value, single_quotes);
    escaped += special > 0 ? as_byte_codes(value.substr(0, special)) : std::string(1, value[0]);
    value.remove_prefix(std::max<size_t>(special, 1));
  }
  return escaped;
}

std::string excerpt(std::string_view text) {
  text = trim_blanks(text);
  size_t kept = 100;
  if (text.size() <= kept) return std::string(text);
  while (kept > 0 && (text[kept] & 0xc0) == 0x80) --kept;
  return std::string(text.substr(0, kept)) + "...";
}

}  // namespace hpctrain::config
