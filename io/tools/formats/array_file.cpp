#include "io/tools/formats/array_file.hpp"

#include <algorithm>
#include <array>
#include <cstring>

#include "io/data/index/stored_array.hpp"

namespace hpctrain::tools {
namespace {

int64_t c_index_of(int64_t fortran_index, const std::vector<int64_t>& shape) {
  int64_t index = 0;
  for (const int64_t size : shape) {
    index = index * size + fortran_index % size;
    fortran_index /= size;
  }
  return index;
}

}  // namespace

void ArrayFile::read(std::optional<int> sample_axis, int64_t count, std::byte* values) {
  const std::vector<int64_t>& shape = header_.shape;
  const int64_t rows = sample_axis ? shape[*sample_axis] : 1;
  const int64_t elements = data::product(shape) / rows * count;
  const bool transposed =
      header_.fortran_order && std::count_if(shape.begin(), shape.end(), [](int64_t size) { return size > 1; }) > 1;
  if (transposed || (rows > 1 && data::product({shape.begin(), shape.begin() + sample_axis.value_or(0)}) > 1)) {
    gather(sample_axis, count, values);
  } else {
    stream_.read({values, static_cast<size_t>(elements) * header_.type.bytes});
    if (next_row_ + count == rows) check_end();
  }
  next_row_ += count;
  if (header_.type.swapped) data::swap_byte_order(values, elements, header_.type.bytes);
}

void ArrayFile::gather(std::optional<int> sample_axis, int64_t count, std::byte* values) {
  if (!stream_.can_seek()) {
    throw stream_.fault("its values are not stored sample by sample, so it cannot be read gzipped or from a pipe",
                        "Unpack it into a file first.");
  }
  const int64_t width = header_.type.bytes;
  if (stream_.most_bytes_left() > static_cast<double>(data::product(header_.shape) * width)) {
    throw stream_.fault("it holds more than its shape " + data::shape_text(header_.shape) + " says");
  }
  std::vector<int64_t> sample = header_.shape;
  const int64_t rows = sample_axis ? sample[*sample_axis] : 1;
  const int64_t elements = data::product(sample) / rows;
  // The file is a series of runs of `rows` pieces. Each piece is `piece` values of one sample.
  int64_t piece = elements;
  if (sample_axis) {
    const auto after = sample.erase(sample.begin() + *sample_axis);
    piece = header_.fortran_order ? data::product({sample.begin(), after}) : data::product({after, sample.end()});
  }
  std::vector<std::byte> run(count * piece * width);
  for (int64_t start = 0; start < elements; start += piece) {
    stream_.read_at(stream_.position() + (start * rows + next_row_ * piece) * width, run);
    for (int64_t within = 0; within < piece; ++within) {
      const int64_t place = header_.fortran_order ? c_index_of(start + within, sample) : start + within;
      for (int64_t row = 0; row < count; ++row) {
        std::memcpy(values + (row * elements + place) * width, &run[(row * piece + within) * width], width);
      }
    }
  }
}

void ArrayFile::check_end() {
  std::array<std::byte, 1> extra{};
  if (stream_.read_some(extra) == 0) return;
  throw stream_.fault("it holds more than its shape " + data::shape_text(header_.shape) + " says");
}

}  // namespace hpctrain::tools
