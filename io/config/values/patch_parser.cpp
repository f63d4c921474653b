#include <fmt/core.h>

#include "core/text.hpp"
#include "io/config/values/value_parser.hpp"

namespace hpctrain::config {
namespace {

constexpr int64_t most_patch_positions = int64_t{1} << 36;

std::vector<int64_t> parse_patch(const Entry& entry) {
  std::string text = join(blank_separated_words_of(entry), " ");
  for (const std::string_view times : {"x", "X", "*", "\u00d7"}) {
    for (size_t at = text.find(times); at != std::string::npos; at = text.find(times))
      text.replace(at, times.size(), " ");
  }
  std::vector<int64_t> sizes;
  int64_t positions = 1;
  for (const std::string& word : split(text, ' ')) {
    if (word.empty()) continue;
    const int64_t size = sizes.emplace_back(parse_integer(word).value_or(0));
    if (size < 1) entry.refuse("is not a size", "Write a whole number for each spatial axis, as in 64x128x128.");
    if (size > most_patch_positions / positions) entry.refuse("has over 2^36 positions", "Write a smaller patch.");
    positions *= size;
  }
  if (sizes.size() <= 3 && positions == 1)
    entry.refuse("is a single position", "Write a larger patch, as in 64x128x128.");
  if (sizes.size() <= 3) return sizes;
  entry.refuse(fmt::format("has {} axes", sizes.size()),
               "Write one size for each of 1 to 3 spatial axes, without the channels, as in 64x128x128.");
}

}  // namespace

ValueParser<std::vector<int64_t>> patch_sizes() {
  return {"a size for each spatial axis, as in 64x128x128", parse_patch, size_text};
}

}  // namespace hpctrain::config
