#include "io/config/syntax/text_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <system_error>

#include "core/error.hpp"
#include "core/handle.hpp"
#include "core/text.hpp"

namespace hpctrain::config {
namespace {

constexpr size_t largest_text_file = size_t{1} << 20;
constexpr const char* path_advice = "Give the path of an INI file, such as config.ini.";

void close_stream(std::FILE* stream) { std::fclose(stream); }

/// No more than one byte over the limit. The size is not asked for, since a pipe has none.
std::string read_start(const std::filesystem::path& file) {
  const auto refuse = [&](int fault) {
    const std::string reason = fault == EISDIR ? "it is a folder" : std::generic_category().message(fault);
    throw Error(ExitCode::bad_config, fmt::format("cannot read the configuration {}: {}", file.string(), reason),
                path_advice);
  };
  std::FILE* const opened = std::fopen(file.c_str(), "rbe");
  if (opened == nullptr) refuse(errno);
  const Handle<std::FILE*, close_stream> stream(opened);
  std::string bytes(largest_text_file + 1, '\0');
  bytes.resize(std::fread(bytes.data(), 1, bytes.size(), stream.get()));
  if (std::ferror(stream.get()) != 0) refuse(errno);
  return bytes;
}

void append_utf8(std::string& text, char32_t code) {
  const int followers = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr std::array<unsigned, 4> marks{0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(marks.at(followers) | code >> (6 * followers));
  for (int shift = 6 * followers - 6; shift >= 0; shift -= 6) text += static_cast<char>(0x80 | (code >> shift & 0x3f));
}

std::string from_utf16(std::string_view bytes, bool big_endian) {
  const auto unit = [&](size_t at) -> char32_t {
    if (at + 1 >= bytes.size()) return 0;
    const auto first = static_cast<unsigned char>(bytes[at]);
    const auto second = static_cast<unsigned char>(bytes[at + 1]);
    return big_endian ? first << 8 | second : second << 8 | first;
  };
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    char32_t code = unit(at);
    if (code >> 10 == 0x36 && unit(at + 2) >> 10 == 0x37) {
      at += 2;
      code = 0x10000 + ((code & 0x3ff) << 10) + (unit(at) & 0x3ff);
    }
    append_utf8(text, code >> 11 == 0x1b ? U'\ufffd' : code);
  }
  return text;
}

std::string decode_text(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes, false);
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes, true);
  // Without a mark, UTF-16 shows by the zero half of every ASCII character.
  std::array<size_t, 2> zeros{};
  for (size_t at = 0; at < bytes.size(); ++at) zeros.at(at % 2) += bytes[at] == '\0' ? 1 : 0;
  if (std::max(zeros[0], zeros[1]) > bytes.size() / 16) return from_utf16(bytes, zeros[0] > zeros[1]);
  return to_utf8(bytes);
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at, 2) != "\r\n") plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

/// Of the UTF-8 character that starts `bytes`, or 0 if none does.
size_t character_length(std::string_view bytes) {
  const auto lead = static_cast<unsigned char>(bytes[0]);
  const size_t length = lead < 0x80 ? 1 : lead < 0xc2 ? 0 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : lead < 0xf5 ? 4 : 0;
  for (size_t at = 1; at < length; ++at) {
    if (at == bytes.size() || (bytes[at] & 0xc0) != 0x80) return 0;
  }
  if (length < 3) return length;
  const auto second = static_cast<unsigned char>(bytes[1]);
  const bool overlong = (lead == 0xe0 && second < 0xa0) || (lead == 0xf0 && second < 0x90);
  const bool no_character = (lead == 0xed && second >= 0xa0) || (lead == 0xf4 && second >= 0x90);
  return overlong || no_character ? 0 : length;
}

}  // namespace

std::string to_utf8(std::string_view bytes) {
  constexpr std::u32string_view windows_quotes = U"\u2018\u2019\u201c\u201d";  // bytes 0x91 to 0x94
  std::string text;
  while (!bytes.empty()) {
    const size_t length = character_length(bytes);
    if (length > 0) {
      text += bytes.substr(0, length);
    } else {
      const auto byte = static_cast<unsigned char>(bytes[0]);
      append_utf8(text, byte >= 0x91 && byte <= 0x94 ? windows_quotes[byte - 0x91] : byte);
    }
    bytes.remove_prefix(std::max<size_t>(length, 1));
  }
  return text;
}

std::string read_text_file(const std::filesystem::path& file) {
  const std::string bytes = read_start(file);
  std::string text = with_plain_line_ends(decode_text(bytes));
  if (text.ends_with('\x1a')) text.pop_back();  // the end mark of DOS
  if (std::ranges::any_of(text, [](unsigned char byte) { return byte < '\t'; })) {
    throw Error(ExitCode::bad_config, fmt::format("{} is a binary file, not a configuration", file.string()),
                fmt::format("{} It must be plain text in UTF-8 or UTF-16.", path_advice));
  }
  if (bytes.size() > largest_text_file) {
    throw Error(
        ExitCode::bad_config,
        fmt::format("{} is too large for a configuration: over {}", file.string(), format_bytes(largest_text_file)),
        path_advice);
  }
  return text;
}

}  // namespace hpctrain::config
