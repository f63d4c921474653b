#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/tools/arrangement.hpp"
#include "io/tools/array_file.hpp"
#include "io/tools/sample_source.hpp"

namespace hpctrain {

class Column;

/// The inputs or the targets that are to be packed: IDX and .npy files, or one dataset in each of some HDF5 files.
class SampleFiles final : public SampleSource {
 public:
  /// Reads every file's header. For targets, `inputs` are the samples that they belong to.
  SampleFiles(const std::vector<std::string>& files, const std::string& dataset, const std::optional<std::string>& axes,
              const SampleFiles* inputs);
  ~SampleFiles() override;

  const SampleLayout& layout() const override { return arrangement_.layout; }
  void read(int64_t count, std::byte* values) override;

 private:
  StoredArray survey_array_file(const std::string& path);
  void choose_type();
  void read_array_file(int64_t count, std::byte* values);
  void read_dataset(int64_t count, std::byte* values) const;

  Arrangement arrangement_;
  std::unique_ptr<Column> column_;               ///< of HDF5 files
  std::map<std::string, ArrayFile> open_files_;  ///< the one being read, and pipes, which cannot be opened twice
  ElementType common_type_{};
  size_t shard_ = 0;
  int64_t row_ = 0;
};

}  // namespace hpctrain
