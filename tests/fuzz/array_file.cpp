#include "io/tools/formats/array_file.hpp"

#include <algorithm>
#include <vector>

#include "io/data/index/stored_array.hpp"
#include "tests/fuzz/fuzz.hpp"

namespace hpctrain::fuzz {
namespace {

/// Reads the whole file in pieces, and gives its bytes sorted, which no choice of the axis of samples may change.
std::vector<std::byte> sorted_bytes(const std::string& path, std::optional<int> sample_axis) {
  tools::ArrayFile file(path);
  const tools::ArrayHeader& header = file.header();
  std::vector<std::byte> values(data::product(header.shape) * header.type.bytes);
  const int64_t rows = sample_axis ? header.shape[*sample_axis] : 1;
  const int64_t piece = rows / 2 + 1;
  for (int64_t row = 0; row < rows; row += piece) {
    file.read(sample_axis, std::min(piece, rows - row), &values[values.size() / rows * row]);
  }
  std::sort(values.begin(), values.end());
  return values;
}

}  // namespace

bool accepts(std::string_view bytes) {
  const MemoryFile file(bytes);
  return passes(ExitCode::bad_data, [&] {
    const std::vector<int64_t> shape = tools::ArrayFile(file.path()).header().shape;
    require(data::product(shape) <= 1032 * std::ssize(bytes), "its shape is one that the file could hold");
    if (data::product(shape) == 0) return;
    const std::vector<std::byte> whole = sorted_bytes(file.path(), std::nullopt);
    // A gzipped file is read only along its first axis.
    const int axes = std::min<int>(std::ssize(shape), bytes.starts_with("\x1f\x8b") ? 1 : 5);
    for (int axis = 0; axis < axes; ++axis) require(sorted_bytes(file.path(), axis) == whole, "all values are read");
  });
}

}  // namespace hpctrain::fuzz
