#include "io/report/drawing/markup.hpp"

#include "io/config/syntax/text_file.hpp"

namespace hpctrain::report {

Markup::Markup(std::string_view text) {
  for (const char byte : config::to_utf8(text)) {
    switch (byte) {
      case '&': source_ += "&amp;"; break;
      case '<': source_ += "&lt;"; break;
      case '>': source_ += "&gt;"; break;
      case '"': source_ += "&quot;"; break;
      case '\'': source_ += "&#39;"; break;
      case '\t':
      case '\n': source_ += byte; break;
      default:
        if (static_cast<unsigned char>(byte) < ' ' || byte == '\x7f') {
          source_ += "\ufffd";
        } else {
          source_ += byte;
        }
    }
  }
}

Markup& Markup::operator+=(const Markup& more) {
  source_ += more.source_;
  return *this;
}

Markup& Markup::fill(std::string_view pattern, std::initializer_list<Markup> values) {
  for (const Markup& value : values) {
    const size_t hole = pattern.find("{}");
    source_.append(pattern.substr(0, hole)).append(value.source_);
    pattern.remove_prefix(hole + 2);
  }
  source_ += pattern;
  return *this;
}

}  // namespace hpctrain::report
