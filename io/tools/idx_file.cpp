#include "io/tools/idx_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <optional>
#include <system_error>

#include "io/data/stored_array.hpp"

namespace hpctrain {
namespace {

constexpr double largest_idx_sample = 1 << 30;
constexpr double best_deflate_ratio = 1032;

std::optional<ElementType> idx_element_type(uint8_t code) {
  switch (code) {
    case 0x08: return ElementType::uint8;
    case 0x09: return ElementType::int8;
    case 0x0b: return ElementType::int16;
    case 0x0c: return ElementType::int32;
    case 0x0d: return ElementType::float32;
    case 0x0e: return ElementType::float64;
    default: return std::nullopt;
  }
}

void from_big_endian(std::span<std::byte> values, size_t width) {
  if (std::endian::native == std::endian::big || width == 1) return;
  for (size_t start = 0; start < values.size(); start += width) std::reverse(&values[start], &values[start] + width);
}

}  // namespace

IdxFile::IdxFile(const std::filesystem::path& path) : path_(path) {
  gzFile file = gzopen(path.c_str(), "rbe");
  if (file == nullptr) {
    throw Error(ExitCode::bad_data, fmt::format("cannot open {}: {}", path_, std::generic_category().message(errno)),
                "Check the path.");
  }
  file_ = Handle<gzFile, gzclose>(file);
  gzbuffer(file, 1U << 18);
  read_header();
  check_sizes();
}

Error IdxFile::fault(const std::string& problem) const {
  return {ExitCode::bad_data, path_ + ": " + problem, "Give a whole IDX file, as MNIST's are, gzipped or not."};
}

size_t IdxFile::read_some(std::span<std::byte> bytes) {
  const size_t count = gzfread(bytes.data(), 1, bytes.size(), file_.get());
  int status = Z_OK;
  std::string_view reason = gzerror(file_.get(), &status);
  if (status == Z_OK) return count;
  if (reason.starts_with(path_ + ": ")) reason.remove_prefix(path_.size() + 2);
  throw fault(status == Z_BUF_ERROR ? "the file is truncated" : fmt::format("cannot read it: {}", reason));
}

void IdxFile::read_header() {
  std::array<uint8_t, 4> magic{};
  const bool whole = read_some(std::as_writable_bytes(std::span(magic))) == magic.size();
  const std::optional<ElementType> type = idx_element_type(magic[2]);
  if (!whole || magic[0] != 0 || magic[1] != 0 || !type || magic[3] == 0) throw fault("it is not an IDX file");
  if (magic[3] > 5) throw fault(fmt::format("it has {} axes, and at most 5 can be used", magic[3]));
  type_ = *type;
  std::vector<uint32_t> sizes(magic[3]);
  const std::span<std::byte> bytes = std::as_writable_bytes(std::span(sizes));
  if (read_some(bytes) != bytes.size()) throw fault("the file is truncated");
  from_big_endian(bytes, sizeof(uint32_t));
  shape_.assign(sizes.begin(), sizes.end());
}

void IdxFile::check_sizes() {
  auto sample = static_cast<double>(size_of(type_));
  for (size_t axis = 1; axis < shape_.size(); ++axis) sample *= static_cast<double>(shape_[axis]);
  const double total = sample * static_cast<double>(shape_[0]);
  if (total == 0) throw fault(fmt::format("its shape is {}, so it holds nothing", shape_text(shape_)));
  // A pipe has no size, and gets the largest number.
  std::error_code ignored;
  const auto stored = static_cast<double>(std::filesystem::file_size(path_, ignored));
  if (total > stored * (gzdirect(file_.get()) != 0 ? 1 : best_deflate_ratio)) {
    throw fault(fmt::format("the file is truncated: it is too small for its shape {}", shape_text(shape_)));
  }
  if (sample > largest_idx_sample) throw fault(fmt::format("its shape {} has samples over 1 GiB", shape_text(shape_)));
  sample_bytes_ = static_cast<size_t>(sample);
}

void IdxFile::read(std::span<std::byte> values) {
  if (read_some(values) != values.size()) throw fault("the file is truncated");
  from_big_endian(values, size_of(type_));
}

void IdxFile::finish() {
  std::array<std::byte, 1> extra{};
  if (read_some(extra) != 0) throw fault(fmt::format("it holds more than its shape {} says", shape_text(shape_)));
}

}  // namespace hpctrain
