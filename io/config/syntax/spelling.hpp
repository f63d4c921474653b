#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// These functions handle blanks, quotes and comments within a line. A quote counts only at the start of a value or of a
// list item.

namespace hpctrain::config {

/// Like `trim`, but also for the no-break and invisible spaces that come with pasted text.
std::string_view trim_blanks(std::string_view text);
/// Replaces each such space by a plain one.
std::string with_plain_blanks(std::string_view text);

std::string_view without_comment(std::string_view value);
/// Strips the comment from several values with bars between them.
std::string_view alternatives_without_comment(std::string_view values);

/// A value without its blanks, trailing commas and quotes; nothing if a quote is left open.
std::optional<std::string_view> unquoted(std::string_view value);
/// Splits at the commas that are outside quotes. The items keep their quotes.
std::vector<std::string_view> list_items(std::string_view value);
/// Splits at the bars that are outside quotes, and keeps empty items.
std::vector<std::string_view> alternatives(std::string_view values);

/// Quotes `text`, if need be, so that it reads back unchanged as a value.
std::string spelled(std::string_view text);
/// Quotes `text`, if need be, as an item of a list.
std::string spelled_as_item(std::string_view text);
/// Makes a value that is quoted already fit to stand between bars.
std::string as_alternative(std::string_view value);
/// Shortens `text` for use in a message.
std::string excerpt(std::string_view text);

}  // namespace hpctrain::config
