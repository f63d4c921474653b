#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/error.hpp"
#include "io/config/settings.hpp"
#include "io/data/conventions/packing.hpp"
#include "io/data/index/stored_type.hpp"
#include "io/data/storage/chunk_codec.hpp"

namespace hpctrain::data {

/// Where a chunk's stored bytes lie in its file.
struct ChunkPlace {
  uint64_t offset = 0;
  uint32_t bytes = 0;
  uint32_t skipped_filters = 0;
};

/// Tells a file from an earlier one of the same name.
struct FileStamp {
  uint64_t bytes = 0;
  int64_t modified = 0;  ///< in nanoseconds
  int64_t changed = 0;   ///< in nanoseconds; unlike `modified`, no program can set it back

  bool operator==(const FileStamp&) const = default;
};

/// Returns all zeros if there is no such file.
FileStamp stamp_of(const std::string& path);

/// Another file that holds some of an array's values.
struct SourceFile {
  std::string path;
  FileStamp stamp;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.path, self.stamp);
  }
};

/// Times at even steps, in milliseconds if their clock is a calendar.
struct TimeRun {
  int64_t first = 0;
  int64_t step = 0;
  int64_t count = 0;

  bool operator==(const TimeRun&) const = default;
};

/// What netCDF, or a dimension scale or label of HDF5's, says of an axis.
struct Dimension {
  std::string name;  ///< empty if it has none
  bool is_time = false;
  config::CoordinateHash coordinate;
  std::string clock;           ///< times can be compared where it is the same
  std::vector<TimeRun> times;  ///< empty if they are not known

  bool operator==(const Dimension&) const = default;

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.name, self.is_time, self.coordinate, self.clock, self.times);
  }
};

/// What the index records of one dataset in one file. Changing its members needs a new version in index_cache.cpp.
struct StoredArray {
  std::string file;
  std::string dataset;
  FileStamp stamp;          ///< of `file`
  std::string linked_file;  ///< the one that holds the dataset, if an external link leads out of `file`
  uint64_t file_bytes = 0;  ///< of the one that holds it
  std::vector<int64_t> shape;
  std::vector<int64_t> short_shape;   ///< HDF5's, if netCDF has not extended it to the lengths of its dimensions
  config::Conventions conventions{};  ///< under which it was surveyed
  std::string axes;                   ///< our attribute; empty if there is none
  std::vector<Dimension> dimensions;  ///< one for each axis, or none
  Dimension moment;                   ///< the time of the whole array, if a scalar coordinate gives one
  bool has_mixed_times = false;       ///< pack made it of times that it shuffled, or that its sources repeated
  bool from_matlab = false;
  StoredType type;
  bool unusual_type = false;  ///< one that only HDF5 can decode, which delivers it as `type`
  Packing packing;
  std::vector<SourcePacking> source_packings;  ///< of a virtual dataset whose sources differ; they override `packing`
  bool has_gaps = false;                       ///< parts that were never written, which HDF5 reads as missing values
  std::optional<uint64_t> offset;              ///< where the values lie, if in one piece and as `type`
  std::vector<int64_t> chunk;                  ///< empty unless chunked; of a virtual dataset, that of a source
  std::vector<Filter> filters;                 ///< of those chunks
  bool own_chunks = false;                     ///< whether its chunks can be decoded without HDF5
  std::vector<ChunkPlace> places;   ///< of all such chunks, the last axis running fastest; empty if HDF5 must find them
  std::vector<int64_t> unwritten;   ///< the coordinates of any other value that was never written; {0} for a scalar
  std::vector<SourceFile> sources;  ///< through external links, external storage or virtual datasets
  bool self_contained = true;       ///< whether it needs no other file
  bool classic = false;             ///< a variable of a classic netCDF file, which libnetcdf reads
  std::string staged_copy;          ///< read instead of `file`, if there is one
  uint64_t given_marks = 0;         ///< a hash of those that data.missing has added to the packing
  uint32_t record_bytes = 0;        ///< of a compound type, whose bytes are then a last axis of uint8
  std::string values;               ///< of an attribute, which no file need be read for

  const std::string& path_to_open() const { return staged_copy.empty() ? file : staged_copy; }
  /// The file that `offset` and `places` point into.
  const std::string& path_of_values() const { return linked_file.empty() ? path_to_open() : linked_file; }
  bool is_packed() const { return packing.applies() || !source_packings.empty(); }
  bool may_lack_values() const {
    return packing.has_marks ||
           std::ranges::any_of(source_packings, [](const auto& one) { return one.packing.has_marks; });
  }
  bool has_wide_integers() const { return type.kind != NumberKind::floating && type.bytes == 8; }
  /// A type that holds its values once they are unpacked.
  StoredType value_type() const { return is_packed() ? unpacked_type(type) : type; }

  template <typename Self, typename Message>
  static void members(Self& self, Message& message) {
    message(self.file, self.dataset, self.stamp, self.linked_file, self.file_bytes, self.shape, self.short_shape,
            self.conventions, self.axes, self.dimensions, self.moment, self.has_mixed_times, self.from_matlab,
            self.type, self.unusual_type, self.packing, self.source_packings, self.has_gaps, self.offset, self.chunk,
            self.filters, self.own_chunks, self.places, self.unwritten, self.sources, self.self_contained);
    message(self.classic, self.given_marks, self.record_bytes, self.values);
  }
};

struct Rows;

/// Makes the rows of shards that no dataset holds as they are. Any thread may call it.
class ComposedRows {
 public:
  virtual ~ComposedRows() = default;
  /// Writes unpacked values of the shard's type, with NaN for missing ones.
  virtual void read(const Rows& rows, std::byte* values) const = 0;
  /// Where in the files a row, or one of its channels, comes from.
  virtual std::string place_of(size_t shard, int64_t row, std::optional<int64_t> channel) const = 0;
};

struct ComposedShard {
  std::shared_ptr<const ComposedRows> rows;
  size_t number = 0;
  int64_t rows_read_together = 1, block_rows = 1;
  double rereading = 1;  ///< how often reading all blocks decodes a chunk, since their windows overlap
};

/// A StoredArray seen as rows, one a sample.
struct Shard {
  StoredArray array;
  std::optional<int> sample_axis;  ///< none where the whole array is one sample
  /// The other axes in the order in which they are read, if that is not as stored.
  std::vector<int> axis_order;
  /// If it has `rows`, the array only describes them, and names their files.
  ComposedShard composed;

  int64_t rows() const { return sample_axis ? array.shape[*sample_axis] : 1; }
  /// The stored axes of a sample, and their sizes, in the order in which they are read.
  std::vector<int> read_axes() const;
  std::vector<int64_t> sample_shape() const;
  int64_t sample_elements() const;
  int64_t values_in(const Rows& rows) const;
  /// Whether N is the last of several axes, as MATLAB stores it.
  bool has_samples_last() const { return sample_axis > 0 && *sample_axis + 1 == std::ssize(array.shape); }
  /// Whether each sample's values follow each other in the array, as they do when N is first.
  bool has_whole_rows() const;
  /// Whether a row can be read at no more cost than its own bytes, since it lies unfiltered and in one piece.
  bool has_plain_rows() const;
  /// Returns how many consecutive rows must be read to get one. A block is those rows, but at most 256 MiB of them.
  /// Both depend on the file alone, since they affect the order of the samples.
  int64_t rows_read_together() const;
  int64_t block_rows() const;
};

/// Part of an array: where it starts, and its size, along each axis.
struct Box {
  std::vector<int64_t> corner;
  std::vector<int64_t> sizes;

  bool operator==(const Box&) const = default;
};

/// Consecutive rows of one shard.
struct Rows {
  size_t shard = 0;
  int64_t first = 0;
  int64_t count = 0;
  /// If there is one, only this part of a single row is meant, with its axes as they are stored.
  std::optional<Box> box;
};

int64_t product(const std::vector<int64_t>& sizes);
/// As in "(24, 3, 6, 8)".
std::string shape_text(const std::vector<int64_t>& shape);
/// How many chunks a chunked array has along each axis.
std::vector<int64_t> chunk_grid(const StoredArray& array);

/// Throws unless the file still has the size that was recorded.
void check_unchanged(const StoredArray& array, uint64_t file_bytes);

/// Throws ExitCode::bad_data, naming the row, if part of it was never written.
void check_written(const Shard& shard);

/// As in "train-0.h5, dataset x", or only the file where that has no datasets.
std::string place_of(const StoredArray& array);
/// ExitCode::bad_data, with the place before the problem.
Error data_fault(const StoredArray& array, const std::string& problem, const std::string& advice);
Error data_fault(const Shard& shard, int64_t row, const std::string& problem, const std::string& advice,
                 std::optional<int64_t> channel = {});

}  // namespace hpctrain::data
