#include "io/data/stored_array.hpp"

#include <functional>
#include <numeric>

namespace hpctrain {

std::vector<int64_t> Shard::sample_shape() const {
  std::vector<int64_t> sizes = array.shape;
  if (sample_axis) sizes.erase(sizes.begin() + *sample_axis);
  return sizes;
}

int64_t product(const std::vector<int64_t>& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies<>());
}

std::string shape_text(const std::vector<int64_t>& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "(" + text + ")";
}

void check_unchanged(const StoredArray& array, uint64_t file_bytes) {
  if (file_bytes == array.file_bytes) return;
  throw Error(ExitCode::bad_data, std::string("the file was ") +
                                      (file_bytes < array.file_bytes ? "truncated" : "changed") +
                                      " after the job started");
}

std::string place_of(const StoredArray& array) { return array.file + ", dataset " + array.dataset; }

Error data_fault(const StoredArray& array, const std::string& problem, const std::string& advice) {
  return {ExitCode::bad_data, place_of(array) + ": " + problem, advice};
}

Error data_fault(const Shard& shard, int64_t row, const std::string& problem, const std::string& advice) {
  if (!shard.sample_axis) return data_fault(shard.array, problem, advice);
  return {ExitCode::bad_data, place_of(shard.array) + ", row " + std::to_string(row) + ": " + problem, advice};
}

}  // namespace hpctrain
