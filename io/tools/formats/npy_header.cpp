#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <string>
#include <string_view>

#include "core/text.hpp"
#include "io/tools/formats/array_header.hpp"

// The format: "\x93NUMPY", two bytes of version, the length of the text (2 bytes in version 1, and else 4), and a
// Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }.

namespace hpctrain::tools {
namespace {

class NpyDictionary {
 public:
  NpyDictionary(std::string_view text, const ByteStream& stream) : rest_(text), stream_(stream) {}

  ArrayHeader parse() {
    ArrayHeader header;
    std::set<std::string_view> keys;
    require(take("{"));
    while (!take("}")) {
      const std::string_view key = take_quoted();
      require(keys.insert(key).second && take(":"));
      take_value(key, header);
      require(take(",") || rest_.starts_with('}'));
    }
    require(keys.size() == 3 && trim(rest_).empty());
    return header;
  }

 private:
  void require(bool valid) const {
    if (!valid) throw stream_.fault("its .npy header is damaged");
  }

  bool take(std::string_view word) {
    rest_ = trim(rest_);
    if (!rest_.starts_with(word)) return false;
    rest_.remove_prefix(word.size());
    return true;
  }

  std::string_view take_until(char end) {
    const size_t length = rest_.find(end);
    require(length != std::string_view::npos);
    const std::string_view text = rest_.substr(0, length);
    rest_.remove_prefix(length + 1);
    return text;
  }

  std::string_view take_quoted() {
    if (take("'")) return take_until('\'');
    require(take("\""));
    return take_until('"');
  }

  void take_value(std::string_view key, ArrayHeader& header) {
    if (key == "descr") {
      header.type = take_type();
    } else if (key == "shape") {
      header.shape = take_shape();
    } else {
      header.fortran_order = take("True");
      require(key == "fortran_order" && (header.fortran_order || take("False")));
    }
  }

  std::vector<int64_t> take_shape() {
    require(take("("));
    std::vector<std::string> words = split(take_until(')'), ',');
    if (!words.empty() && words.back().empty()) words.pop_back();
    std::vector<int64_t> shape;
    for (std::string& word : words) {
      if (word.ends_with('L')) word.pop_back();  // Python 2 wrote long integers with an L.
      shape.push_back(parse_integer(word).value_or(-1));
      require(shape.back() >= 0);
    }
    return shape;
  }

  data::StoredType take_type() {
    if (take("[")) {
      throw stream_.fault("it holds a structured array",
                          "Save each field in a file of its own, as in np.save('x.npy', array['x']).");
    }
    std::string_view code = take_quoted();
    const bool swapped = code.starts_with(std::endian::native == std::endian::little ? '>' : '<');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    if (code == "b1") code = "u1";
    constexpr std::array<std::string_view, 11> numbers{"u1", "u2", "u4", "u8", "i1", "i2",
                                                       "i4", "i8", "f2", "f4", "f8"};
    if (std::find(numbers.begin(), numbers.end(), code) == numbers.end()) refuse_type(code);
    const auto bytes = static_cast<uint8_t>(code[1] - '0');
    const data::NumberKind integer =
        code[0] == 'u' ? data::NumberKind::unsigned_integer : data::NumberKind::signed_integer;
    return {code[0] == 'f' ? data::NumberKind::floating : integer, bytes, swapped && bytes > 1};
  }

  [[noreturn]] void refuse_type(std::string_view code) const {
    switch (code.empty() ? ' ' : code[0]) {
      case 'O':
        throw stream_.fault("it holds pickled Python objects",
                            "Save numbers of one shape, as in np.save(FILE, np.stack(array).astype(np.float32)).");
      case 'U':
      case 'S':
        throw stream_.fault("it holds text", "Number the classes with np.unique(array, return_inverse=True)[1].");
      case 'c':
        throw stream_.fault("it holds complex numbers",
                            "Make them two channels, as in np.stack([array.real, array.imag], 1).");
      default:
        throw stream_.fault("its type is not a boolean, an integer or a float of up to 64 bits",
                            "Convert it, as in array.astype(np.float32).");
    }
  }

  std::string_view rest_;
  const ByteStream& stream_;
};

}  // namespace

ArrayHeader read_npy_header(ByteStream& stream) {
  std::array<uint8_t, 4> start{};
  stream.read(std::as_writable_bytes(std::span(start)));
  if (start[0] != 'P' || start[1] != 'Y') throw stream.fault("its .npy header is damaged");
  if (start[2] < 1 || start[2] > 3) {
    throw stream.fault(fmt::format("it has version {} of the .npy format, and only 1 to 3 are known", start[2]));
  }
  std::array<uint8_t, 4> little_endian{};
  stream.read(std::as_writable_bytes(std::span(little_endian).first(start[2] == 1 ? 2 : 4)));
  size_t length = 0;
  for (size_t byte = 0; byte < little_endian.size(); ++byte) length |= size_t{little_endian[byte]} << (8 * byte);
  if (length > size_t{1} << 20) throw stream.fault("its .npy header is damaged: it claims to be over 1 MiB long");
  std::string text(length, ' ');
  stream.read(std::as_writable_bytes(std::span(text)));
  return NpyDictionary(text, stream).parse();
}

}  // namespace hpctrain::tools
