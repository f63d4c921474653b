#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Blanks, quotes and comments within a line. A quote counts only at the start of a value or of a list item.

namespace hpctrain::config {

/// Like `trim`, but also for the no-break and invisible spaces that come with pasted text.
std::string_view trim_blanks(std::string_view text);
/// With each such space made a plain one.
std::string with_plain_blanks(std::string_view text);

std::string_view without_comment(std::string_view value);
/// Likewise for several values with bars between them.
std::string_view alternatives_without_comment(std::string_view values);

/// A value without its blanks, trailing commas and quotes; nothing if a quote is left open.
std::optional<std::string_view> unquoted(std::string_view value);
/// The pieces between those commas that are outside quotes, still quoted.
std::vector<std::string_view> list_items(std::string_view value);
/// Likewise between bars, empty ones included.
std::vector<std::string_view> alternatives(std::string_view values);

/// How to write `text` as a value so that it reads back unchanged.
std::string spelled(std::string_view text);
/// Likewise as an item of a list.
std::string spelled_as_item(std::string_view text);
/// How to write a value that is spelled already, so that it can stand between bars.
std::string as_alternative(std::string_view value);
/// Short enough to quote in a message.
std::string excerpt(std::string_view text);

}  // namespace hpctrain::config
