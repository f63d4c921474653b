#include "io/tools/pack/sample_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <utility>

#include "io/data/column.hpp"
#include "io/data/conventions/unpacking.hpp"
#include "io/data/index/survey.hpp"
#include "io/data/storage/box_copy.hpp"
#include "io/tools/named_files.hpp"

namespace hpctrain::tools {
namespace {

data::StoredType in_host_order(data::StoredType type) { return {type.kind, type.bytes}; }

bool is_wide_integer(data::StoredType type) { return type.kind != data::NumberKind::floating && type.bytes == 8; }

}  // namespace

SampleFiles::SampleFiles(const std::vector<std::string>& files, const std::string& dataset, std::string_view option) {
  const bool hdf5 = is_hdf5_file(files.front());
  arrays_.reserve(files.size());
  for (const std::string& file : files) {
    arrays_.push_back(hdf5 ? data::SurveyedFile(file).survey(dataset, option) : survey_array_file(file));
  }
}

void SampleFiles::arrange(Arrangement arrangement) {
  arrangement_ = std::move(arrangement);
  const data::StoredArray& first = arrangement_.shards.front().array;
  choose_type();
  if (layout().sample_bytes() > size_t{1} << 30) {
    throw Error(ExitCode::bad_data,
                fmt::format("{}: its samples of {} take over 1 GiB each", first.file, data::shape_text(layout().shape)),
                "Check which axis is N, or cut the samples into smaller ones.");
  }
  if (!first.dataset.empty()) column_ = std::make_unique<data::Column>(arrangement_.shards);
}

SampleFiles::~SampleFiles() = default;

data::StoredArray SampleFiles::survey_array_file(const std::string& path) {
  const ArrayHeader header = open_files_.try_emplace(path, path).first->second.header();
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored)) open_files_.erase(path);
  return {.file = path, .shape = header.shape, .type = header.type};
}

void SampleFiles::choose_type() {
  std::vector<data::StoredType> types;
  for (const data::Shard& shard : arrangement_.shards) {
    types.push_back(in_host_order(shard.array.value_type()));
    arrangement_.layout.marks_missing |= shard.array.packing.has_marks;
  }
  common_type_ = data::common_type(types);
  const bool alike = std::count(types.begin(), types.end(), types.front()) == std::ssize(types);
  arrangement_.layout.type = alike ? types.front() : data::as_stored(common_type_);
}

void SampleFiles::read(int64_t count, std::byte* values) {
  while (count > 0) {
    const data::Shard& shard = arrangement_.shards[shard_];
    const int64_t rows = std::min(count, shard.rows() - row_);
    column_ ? read_dataset(rows, values) : read_array_file(rows, values);
    values += rows * layout().sample_bytes();
    count -= rows;
    row_ += rows;
    if (row_ < shard.rows()) continue;
    open_files_.erase(shard.array.file);
    ++shard_;
    row_ = 0;
  }
}

void SampleFiles::read_array_file(int64_t count, std::byte* values) {
  const data::Shard& shard = arrangement_.shards[shard_];
  ArrayFile& file = open_files_.try_emplace(shard.array.file, shard.array.file).first->second;
  if (file.header().shape != shard.array.shape || file.header().type != shard.array.type) {
    throw Error(ExitCode::bad_data, shard.array.file + " was changed while it was being packed",
                "Wait until nothing writes to it.");
  }
  file.read(shard.sample_axis, count, values);
  const data::StoredType type = in_host_order(shard.array.type);
  if (!shard.axis_order.empty()) {
    const std::vector<std::byte> stored(values, values + count * shard.sample_elements() * type.bytes);
    data::transpose_samples(shard, count, type.bytes, stored.data(), values);
  }
  if (type == layout().type) return;
  const int64_t elements = data::product(layout().shape);
  for (int64_t row = 0; row < count && is_wide_integer(type); ++row) {
    if (!data::doubles_hold(values + 8 * row * elements, elements, type.kind))
      throw data::inexact_integer(shard, row_ + row);
  }
  data::widen_in_place(values, count * elements, type, common_type_);
}

void SampleFiles::read_dataset(int64_t count, std::byte* values) const {
  const int64_t elements = data::product(layout().shape);
  const bool as_integers = is_wide_integer(layout().type);
  data::read_naming_the_row({shard_, row_, count}, [&](const data::Rows& rows) {
    std::byte* place = values + (rows.first - row_) * layout().sample_bytes();
    as_integers ? column_->read_unchecked(rows, common_type_, place) : column_->read(rows, common_type_, place);
  });
  if (!as_integers) return;
  // 64-bit integers arrive as float64.
  for (int64_t index = 0; index < count * elements; ++index) {
    double value = 0;
    std::memcpy(&value, values + 8 * index, 8);
    if (!(std::abs(value) < 0x1p53)) {
      throw data::data_fault(arrangement_.shards[shard_], row_ + index / elements,
                             "it holds an integer of 2^53 or more, which would be rounded",
                             "Store the values as floats.");
    }
    const auto whole = static_cast<int64_t>(value);
    std::memcpy(values + 8 * index, &whole, 8);
  }
}

}  // namespace hpctrain::tools
