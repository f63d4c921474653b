#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "io/data/stored_type.hpp"

namespace hpctrain {

/// What the index records of one dataset in one file.
struct StoredArray {
  std::string file;
  std::string dataset;
  uint64_t file_bytes = 0;
  std::vector<int64_t> shape;
  std::string axes;  ///< the attribute; empty if there is none
  StoredType type;
  bool unusual_type = false;       ///< one that only HDF5 can decode, which delivers it as `type`
  std::optional<uint64_t> offset;  ///< where the values lie in `file`, if in one piece and as `type`
  std::vector<int64_t> chunk;      ///< empty unless chunked
  std::vector<int64_t> unwritten;  ///< the coordinates of a value that was never written, if any; {0} for a scalar
  size_t source_files = 0;         ///< of a virtual dataset

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.file, self.dataset, self.file_bytes, self.shape, self.axes, self.type, self.unusual_type, self.offset,
            self.chunk, self.unwritten, self.source_files);
  }
};

/// A StoredArray seen as rows, one a sample.
struct Shard {
  StoredArray array;
  std::optional<int> sample_axis;  ///< none where the whole array is one sample

  int64_t rows() const { return sample_axis ? array.shape[*sample_axis] : 1; }
  std::vector<int64_t> sample_shape() const;
};

int64_t product(const std::vector<int64_t>& sizes);
/// As in "(24, 3, 6, 8)".
std::string shape_text(const std::vector<int64_t>& shape);

/// Throws unless the file still has the size that was recorded.
void check_unchanged(const StoredArray& array, uint64_t file_bytes);

/// As in "train-0.h5, dataset x".
std::string place_of(const StoredArray& array);
/// ExitCode::bad_data, with the place before the problem.
Error data_fault(const StoredArray& array, const std::string& problem, const std::string& advice);
Error data_fault(const Shard& shard, int64_t row, const std::string& problem, const std::string& advice);

}  // namespace hpctrain
