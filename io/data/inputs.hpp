#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/samples.hpp"
#include "io/config/settings.hpp"
#include "io/data/column.hpp"
#include "io/data/integrity/fingerprint.hpp"
#include "io/data/volumes/geometry.hpp"

namespace hpctrain::data {

/// The field of inputs of a split: how they lie in memory, and whether the model can take their values.
class Inputs {
 public:
  /// Throws ExitCode::bad_config if the channels, fills, means or deviations of `settings` do not suit the data.
  Inputs(std::vector<Shard> shards, const std::string& axes, const config::DataSettings& settings, int readers,
         bool may_map);

  /// With patches, it is that of the first shard.
  const InputFormat& format() const { return format_; }
  const InputTransform& transform() const { return transform_; }
  Column& column() { return column_; }
  const Column& column() const { return column_; }
  const std::vector<Shard>& shards() const { return column_.shards(); }

  /// Throws if a kept channel holds a value that is not finite, or would not be after the transform.
  void read(const Rows& rows, std::byte* samples) const;
  /// Adds the kept channels in C,D,H,W order, unchecked.
  void add_to_hash(const Rows& rows, ValueHash& hash) const;

  // These are only for data with patches.
  const Geometry& geometry(size_t shard) const { return geometries_[shard]; }
  /// Reads the part into `stored`, which it enlarges if it must, and returns how it lies there.
  InputFormat read(const Part& part, Checked checked, std::vector<std::byte>& stored) const;
  uint64_t hash(const Part& part, Checked checked) const;

 private:
  void lay_out(const std::string& axes);
  void keep_channels(const config::DataSettings& settings);
  template <typename T>
  void read_filled(const Rows& rows, int64_t channel_stride, T* values) const;
  template <typename T>
  void check_values(const Rows& rows, int64_t channel_stride, const T* values) const;

  Column column_;
  InputTransform transform_;
  InputFormat format_;
  std::vector<double> fills_;  ///< what takes the place of each kept channel's missing values; empty to refuse them
  std::vector<Geometry> geometries_;
  std::vector<int64_t> kept_channels_;
  int64_t stored_channels_ = 1;
  int64_t channel_stride_ = 0;
};

}  // namespace hpctrain::data
