#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hpctrain {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

/// The trimmed pieces between separators, empty ones included. Empty text has no pieces.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(const std::vector<std::string>& pieces, std::string_view separator);

/// Each parses the whole of `text` or returns nothing, whatever the locale.
std::optional<int64_t> parse_integer(std::string_view text);
std::optional<double> parse_finite(std::string_view text);
std::optional<bool> parse_boolean(std::string_view text);

/// The candidate of which `word` is most likely a misspelling, if any is near enough for that.
std::optional<std::string> nearest_name(std::string_view word, const std::vector<std::string>& candidates);
/// The sentence "Did you mean 'NAME'? " for that candidate, or else nothing.
std::string did_you_mean(std::string_view word, const std::vector<std::string>& candidates);

/// As in "1 rank" and "4 ranks".
std::string counted(int64_t count, std::string_view noun);
/// Ascending numbers, as in "0-3,8".
std::string format_ranges(const std::vector<int>& numbers);
/// As in "1.5 GiB".
std::string format_bytes(uint64_t bytes);
/// As in "42s", "3m05s" and "2h10m".
std::string format_duration(double seconds);

}  // namespace hpctrain
