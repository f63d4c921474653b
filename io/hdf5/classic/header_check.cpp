#include "io/hdf5/classic/header_check.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <vector>

#include "io/hdf5/classic/netcdf_library.hpp"
#include "io/hdf5/library.hpp"

namespace hpctrain::hdf5 {
namespace {

/// Sizes stop growing here, beyond any file, so that adding two of them cannot overflow.
constexpr uint64_t beyond_any_file = uint64_t{1} << 62;

uint64_t capped_product(uint64_t one, uint64_t other) {
  return other != 0 && one > beyond_any_file / other ? beyond_any_file : one * other;
}

uint64_t padded(uint64_t bytes) { return (bytes + 3) / 4 * 4; }

/// Returns 1, 2 or 5, or else 0.
int classic_version(std::string_view start) {
  return start == "CDF\1" || start == "CDF\2" || start == "CDF\5" ? start.back() : 0;
}

/// Where a variable's values lie; for a record variable, those of its first record.
struct Extent {
  uint64_t start = 0;
  uint64_t bytes = 1;
  bool in_records = false;
};

/// Follows the grammar of netCDF's File Format Specification, and keeps only what tells where the values end.
class HeaderWalk {
 public:
  explicit HeaderWalk(const files::RawFile& file)
      : file_(file), file_bytes_(file.size()), version_(classic_version(file.read_start(magic_bytes))) {}

  void check() {
    require(version_ != 0, "the signature");
    const uint64_t records = count();
    if (records == (version_ == 5 ? UINT64_MAX : UINT32_MAX)) {
      throw Failure("its netCDF header leaves the number of records open, as that of an unfinished stream does");
    }
    for (uint64_t left = list_length(dimension_tag); left > 0; --left) read_dimension();
    skip_attributes();
    std::vector<Extent> extents(list_length(variable_tag));
    for (Extent& extent : extents) extent = read_variable();
    check_extents(extents, records);
  }

 private:
  static constexpr uint64_t magic_bytes = 4;
  static constexpr uint64_t dimension_tag = 10;
  static constexpr uint64_t variable_tag = 11;
  static constexpr uint64_t attribute_tag = 12;

  void require(bool holds, std::string_view what) const {
    if (!holds) throw Failure(fmt::format("its netCDF header is damaged: {} before byte {} is impossible", what, at_));
  }

  void skip(uint64_t bytes) {
    constexpr uint64_t longest_header = 64 << 20;
    if (bytes > file_bytes_ - at_) throw Failure("the file is truncated or damaged: it ends within its netCDF header");
    require(at_ + bytes <= longest_header, "a length");
    at_ += bytes;
  }

  /// The bytes are valid until the next call.
  std::string_view take(uint64_t bytes) {
    constexpr uint64_t first_read = 16 << 10;
    skip(bytes);
    if (start_.size() < at_) start_ = file_.read_start(std::max(first_read, 2 * at_));
    if (start_.size() < at_) throw Failure("the file was truncated while it was being opened");
    return std::string_view(start_).substr(at_ - bytes, bytes);
  }

  uint64_t number(uint64_t bytes) {
    uint64_t value = 0;
    for (const char byte : take(bytes)) value = value << 8 | static_cast<uint8_t>(byte);
    return value;
  }

  uint64_t count() { return number(version_ == 5 ? 8 : 4); }

  uint64_t list_length(uint64_t tag) {
    constexpr uint64_t longest_list = 1 << 16;
    const uint64_t found = number(4);
    const uint64_t length = count();
    require(length == 0 || (found == tag && length <= longest_list), "the start of a list");
    return length;
  }

  void skip_name() {
    const uint64_t length = count();
    require(length > 0 && length <= netcdf::longest_name, "the length of a name");
    require(take(padded(length)).find('\0') >= length, "a name");
  }

  uint64_t value_bytes() {
    const uint64_t type = number(4);
    require(type >= 1 && type <= (version_ == 5 ? 11 : 6), "a type");
    return netcdf::value_bytes(static_cast<int>(type));
  }

  void read_dimension() {
    skip_name();
    const uint64_t length = count();
    require(length < beyond_any_file && (length > 0 || std::ranges::count(lengths_, 0) == 0), "a dimension's length");
    lengths_.push_back(length);
  }

  void skip_attributes() {
    for (uint64_t left = list_length(attribute_tag); left > 0; --left) {
      skip_name();
      const uint64_t width = value_bytes();
      skip(padded(capped_product(count(), width)));
    }
  }

  Extent read_variable() {
    skip_name();
    const uint64_t rank = count();
    require(rank <= H5S_MAX_RANK, "a variable's number of dimensions");
    Extent extent;
    for (uint64_t axis = 0; axis < rank; ++axis) {
      // The dimension of length 0 counts the records, and must come first.
      const uint64_t dimension = count();
      require(dimension < lengths_.size() && (lengths_[dimension] > 0 || axis == 0), "a variable's dimension");
      extent.in_records |= lengths_[dimension] == 0;
      extent.bytes = capped_product(extent.bytes, std::max<uint64_t>(lengths_[dimension], 1));
    }
    skip_attributes();
    extent.bytes = capped_product(extent.bytes, value_bytes());
    count();  // The recorded size is too narrow for large variables, so libnetcdf ignores it too.
    extent.start = number(version_ == 1 ? 4 : 8);
    require(extent.bytes < beyond_any_file && extent.start < beyond_any_file, "a variable's size or place");
    return extent;
  }

  void check_extents(const std::vector<Extent>& extents, uint64_t records) const {
    // The records of a lone record variable are not padded.
    const bool lone = std::ranges::count(extents, true, &Extent::in_records) == 1;
    uint64_t record_bytes = 0;
    for (const Extent& extent : extents) {
      if (!extent.in_records) continue;
      record_bytes = std::min(record_bytes + (lone ? extent.bytes : padded(extent.bytes)), beyond_any_file);
    }
    uint64_t end = 0;
    for (const Extent& extent : extents) {
      require(extent.start >= at_, "a variable's place");
      if (extent.in_records && records == 0) continue;
      const uint64_t earlier_records = extent.in_records ? capped_product(records - 1, record_bytes) : 0;
      end = std::max(end, extent.start + earlier_records + extent.bytes);
    }
    if (end <= file_bytes_) return;
    throw Failure(
        fmt::format("the file is truncated: it has {} bytes, but its netCDF header describes {}", file_bytes_, end));
  }

  const files::RawFile& file_;
  uint64_t file_bytes_;
  int version_;
  std::string start_;  ///< as much of the file as has been read
  uint64_t at_ = magic_bytes;
  std::vector<uint64_t> lengths_;
};

}  // namespace

bool is_classic_file(const std::string& path) try {
  return std::filesystem::is_regular_file(path) && classic_version(files::RawFile(path, O_RDONLY).read_start(4)) != 0;
} catch (const std::system_error&) {
  return false;
}

void check_classic_header(const files::RawFile& file) { HeaderWalk(file).check(); }

}  // namespace hpctrain::hdf5
