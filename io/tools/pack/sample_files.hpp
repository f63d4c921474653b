#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "io/tools/formats/array_file.hpp"
#include "io/tools/pack/arrangement.hpp"
#include "io/tools/pack/sample_source.hpp"

namespace hpctrain::data {
class Column;
}

namespace hpctrain::tools {

/// The inputs or the targets that are to be packed: IDX and .npy files, or one dataset in each of some HDF5 files.
class SampleFiles final : public SampleSource {
 public:
  /// Reads every file's header. `option` is the one that names the dataset.
  SampleFiles(const std::vector<std::string>& files, const std::string& dataset, std::string_view option);
  ~SampleFiles() override;

  const std::vector<data::StoredArray>& arrays() const { return arrays_; }
  /// Says how the arrays make samples. It comes before the calls below.
  void arrange(Arrangement arrangement);

  const Arrangement& arrangement() const { return arrangement_; }
  const SampleLayout& layout() const override { return arrangement_.layout; }
  void read(int64_t count, std::byte* values) override;

 private:
  data::StoredArray survey_array_file(const std::string& path);
  void choose_type();
  void read_array_file(int64_t count, std::byte* values);
  void read_dataset(int64_t count, std::byte* values) const;

  std::vector<data::StoredArray> arrays_;
  Arrangement arrangement_;
  std::unique_ptr<data::Column> column_;         ///< of HDF5 files
  std::map<std::string, ArrayFile> open_files_;  ///< the one being read, and pipes, which cannot be opened twice
  ElementType common_type_{};
  size_t shard_ = 0;
  int64_t row_ = 0;
};

}  // namespace hpctrain::tools
