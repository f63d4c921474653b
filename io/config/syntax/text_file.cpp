#include "io/config/syntax/text_file.hpp"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <system_error>

#include "core/error.hpp"
#include "core/handle.hpp"
#include "core/text.hpp"

namespace hpctrain::config {
namespace {

constexpr size_t largest_text_file = size_t{1} << 20;
constexpr std::string_view replacement_character = "\ufffd";
constexpr const char* path_advice = "Give the path of an INI file, such as config.ini.";

void close_stream(std::FILE* stream) { std::fclose(stream); }

/// Reads up to one byte more than the limit. It does not ask for the file's size, since a pipe has none.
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

class Transcoder {
 public:
  struct Piece {
    size_t bytes_read = 0;
    std::string text;
  };

  Transcoder(const char* from, const char* to) {
    iconv_t opened = iconv_open(to, from);
    if (reinterpret_cast<intptr_t>(opened) == -1) {
      throw Error(ExitCode::unavailable, fmt::format("this system's iconv cannot convert {} to {}", from, to),
                  "Install the C library's gconv modules.");
    }
    state_ = Handle<iconv_t, iconv_close>(opened);
  }

  /// Converts a short piece from the start of `bytes`, and stops before any invalid sequence.
  Piece convert(std::string_view bytes) {
    std::array<char, 1024> buffer{};
    char* in = const_cast<char*>(bytes.data());
    char* out = buffer.data();
    size_t in_left = std::min(bytes.size(), buffer.size() / 4);
    size_t out_left = buffer.size();
    iconv(state_.get(), &in, &in_left, &out, &out_left);
    return {static_cast<size_t>(in - bytes.data()), {buffer.data(), out}};
  }

 private:
  Handle<iconv_t, iconv_close> state_;
};

/// Keeps every valid UTF-8 sequence, and decodes each other byte as `code_page`. One file may mix the two.
std::string from_eight_bits(std::string_view bytes, const char* code_page) {
  if (std::ranges::all_of(bytes, [](unsigned char byte) { return byte < 0x80; })) return std::string(bytes);
  Transcoder validator("UTF-8", "UTF-32LE");
  Transcoder legacy(code_page, "UTF-8");
  std::string text;
  while (!bytes.empty()) {
    const size_t valid = validator.convert(bytes).bytes_read;
    const std::string piece = valid > 0 ? std::string(bytes.substr(0, valid)) : legacy.convert(bytes.substr(0, 1)).text;
    text += piece.empty() ? replacement_character : piece;
    bytes.remove_prefix(std::max<size_t>(valid, 1));
  }
  return text;
}

std::string from_utf16(std::string_view bytes, const char* encoding) {
  Transcoder decoder(encoding, "UTF-8");
  std::string text;
  while (bytes.size() >= 2) {
    const Transcoder::Piece piece = decoder.convert(bytes);
    text += piece.text.empty() ? replacement_character : piece.text;
    bytes.remove_prefix(std::max<size_t>(piece.bytes_read, 2));
  }
  return text;
}

// The encoding follows from a rule, not from statistics: with one or two accents to go by, detectors such as uchardet
// take both UTF-8 and Latin-1 for other code pages, which garbles the paths.
std::string decode_text(std::string_view bytes) {
  if (bytes.starts_with("\xff\xfe")) return from_utf16(bytes, "UTF-16LE");
  if (bytes.starts_with("\xfe\xff")) return from_utf16(bytes, "UTF-16BE");
  if (bytes.find('\0') == std::string_view::npos) return from_eight_bits(bytes, "WINDOWS-1252");
  // Only UTF-16 text holds zero bytes, and only the right byte order gives it an INI file's punctuation.
  for (const char* encoding : {"UTF-16LE", "UTF-16BE"}) {
    std::string text = from_utf16(bytes, encoding);
    if (text.find_first_of("[=") != std::string::npos) return text;
  }
  return std::string(bytes);
}

std::string with_plain_line_ends(std::string_view text) {
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text.substr(at, 2) != "\r\n") plain += text[at] == '\r' ? '\n' : text[at];
  }
  return plain;
}

}  // namespace

std::string to_utf8(std::string_view bytes) { return from_eight_bits(bytes, "ISO-8859-1"); }

std::string read_text_file(const std::filesystem::path& file) {
  const std::string bytes = read_start(file);
  std::string text = with_plain_line_ends(decode_text(bytes));
  if (text.ends_with('\x1a')) text.pop_back();  // DOS editors end a file with this byte.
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
