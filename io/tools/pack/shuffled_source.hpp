#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <vector>

#include "io/tools/pack/progress.hpp"
#include "io/tools/pack/sample_source.hpp"

namespace hpctrain::tools {

/// An external shuffle, whose order depends only on the seed and the number of samples. The source is read once and
/// scattered into buckets in a scratch file; each bucket holds a range of the new order, and is sorted when it is read.
class ShuffledSource final : public SampleSource {
 public:
  /// Reads all of `source`. It takes memory for two blocks of `block_bytes`, or of one sample if that is larger.
  ShuffledSource(SampleSource& source, uint64_t seed, std::filesystem::path scratch, size_t block_bytes,
                 Progress& progress);

  const SampleLayout& layout() const override { return layout_; }
  void read(int64_t count, std::byte* values) override;

 private:
  /// In the scratch file, each sample follows its new position.
  size_t record_bytes() const { return sizeof(int64_t) + layout_.sample_bytes(); }
  void scatter(SampleSource& source, uint64_t seed, Progress& progress);
  void load_bucket();
  void check_scratch() const;

  SampleLayout layout_;
  std::filesystem::path path_;
  std::fstream scratch_;
  int64_t bucket_rows_;
  std::vector<std::byte> bucket_;
  int64_t next_row_ = 0;
};

}  // namespace hpctrain::tools
