#include "io/data/index/stored_array.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/shape.hpp"
#include "io/data/conventions/dimensions.hpp"

namespace hpctrain::data {

FileStamp stamp_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return {};
  // The arithmetic is unsigned, so that absurd dates wrap around.
  const auto nanoseconds = [](timespec time) {
    return static_cast<int64_t>(time.tv_sec * uint64_t{1'000'000'000} + time.tv_nsec);
  };
  return {static_cast<uint64_t>(status.st_size), nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

std::vector<int> Shard::read_axes() const {
  if (!axis_order.empty()) return axis_order;
  std::vector<int> axes(array.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (sample_axis) axes.erase(axes.begin() + *sample_axis);
  return axes;
}

std::vector<int64_t> Shard::sample_shape() const {
  std::vector<int64_t> sizes;
  for (const int axis : read_axes()) sizes.push_back(array.shape[axis]);
  return sizes;
}

int64_t Shard::sample_elements() const {
  int64_t elements = 1;
  for (int axis = 0; axis < std::ssize(array.shape); ++axis) elements *= axis == sample_axis ? 1 : array.shape[axis];
  return elements;
}

int64_t Shard::values_in(const Rows& rows) const {
  return rows.box ? product(rows.box->sizes) : rows.count * sample_elements();
}

bool Shard::has_whole_rows() const {
  return std::all_of(array.shape.begin(), array.shape.begin() + sample_axis.value_or(0),
                     [](int64_t size) { return size == 1; });
}

bool Shard::has_plain_rows() const {
  for (int axis = 0; axis < std::ssize(array.chunk); ++axis) {
    if (axis != sample_axis && array.chunk[axis] != array.shape[axis]) return false;
  }
  return array.filters.empty() && has_whole_rows();
}

int64_t Shard::rows_read_together() const {
  if (composed.rows) return composed.rows_read_together;
  if (!sample_axis || has_plain_rows()) return 1;
  if (!array.chunk.empty()) return std::min(array.chunk[*sample_axis], rows());
  // Rows lie interleaved, and storage is read by the page.
  constexpr int64_t page = 4096;
  const int64_t run = product({array.shape.begin() + *sample_axis + 1, array.shape.end()}) * array.type.bytes;
  return std::min(ceil_div(page, run), rows());
}

int64_t Shard::block_rows() const {
  constexpr int64_t largest_block = 256 << 20;
  if (composed.rows) return composed.block_rows;
  const int64_t most = std::max<int64_t>(1, largest_block / (product(sample_shape()) * array.type.bytes));
  const int64_t together = rows_read_together();
  return ceil_div(together, ceil_div(together, most));
}

int64_t product(const std::vector<int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

std::string shape_text(const std::vector<int64_t>& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + ")";
}

std::vector<int64_t> chunk_grid(const StoredArray& array) {
  std::vector<int64_t> grid(array.chunk.size());
  for (size_t axis = 0; axis < grid.size(); ++axis) grid[axis] = ceil_div(array.shape[axis], array.chunk[axis]);
  return grid;
}

void check_unchanged(const StoredArray& array, uint64_t file_bytes) {
  if (file_bytes == array.file_bytes) return;
  throw Error(ExitCode::bad_data, std::string("the file was ") +
                                      (file_bytes < array.file_bytes ? "truncated" : "changed") +
                                      " after the job started");
}

void check_written(const Shard& shard) {
  if (shard.array.unwritten.empty()) return;
  throw data_fault(shard, shard.array.unwritten[shard.sample_axis.value_or(0)], "the data was never written",
                   "The program that made the file stopped early or left a gap. Write the file again; if the gap is "
                   "meant, give the dataset a _FillValue that is also its fill value in HDF5.");
}

std::string place_of(const StoredArray& array) {
  return array.dataset.empty() ? array.file : array.file + ", dataset " + variable_path(array.dataset);
}

Error data_fault(const StoredArray& array, const std::string& problem, const std::string& advice) {
  return {ExitCode::bad_data, place_of(array) + ": " + problem, advice};
}

Error data_fault(const Shard& shard, int64_t row, const std::string& problem, const std::string& advice,
                 std::optional<int64_t> channel) {
  if (shard.composed.rows)
    return {ExitCode::bad_data, shard.composed.rows->place_of(shard.composed.number, row, channel) + ": " + problem,
            advice};
  if (!shard.sample_axis) return data_fault(shard.array, problem, advice);
  return {ExitCode::bad_data, place_of(shard.array) + ", row " + std::to_string(row) + ": " + problem, advice};
}

}  // namespace hpctrain::data
