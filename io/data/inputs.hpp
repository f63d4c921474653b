#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "core/samples.hpp"
#include "io/config/settings.hpp"
#include "io/data/column.hpp"
#include "io/data/integrity/fingerprint.hpp"
#include "io/data/moments.hpp"
#include "io/data/volumes/geometry.hpp"

namespace hpctrain::data {

/// For an input whose history repeats its channels: which of the kept ones each is. It is empty for any other.
struct ChannelMap {
  std::vector<int64_t> kept_of;
  int64_t kept = 0;
};

/// The field of inputs of a split: how they lie in memory, and whether the model can take their values.
class Inputs {
 public:
  /// Throws ExitCode::bad_config if the channels, fills, means or deviations of `settings` do not suit the data.
  Inputs(std::vector<Shard> shards, const std::string& axes, const config::DataSettings& settings, int readers,
         bool may_map, ChannelMap channels = {});

  /// With patches, it is that of the first shard.
  const InputFormat& format() const { return format_; }
  /// What must still be done to the values that `read` gives, for each of their channels.
  const InputTransform& transform() const { return transform_; }
  /// One for each kept channel, or none.
  const std::vector<double>& fills() const { return kept_fills_; }
  /// Takes the scaling and the fills anew. It must not be called while another thread reads.
  void scale_as(const config::DataSettings& settings);
  Column& column() { return column_; }
  const Column& column() const { return column_; }
  const std::vector<Shard>& shards() const { return column_.shards(); }

  /// Throws if a kept channel holds a value that is not finite, or would not be after the transform.
  void read(const Rows& rows, std::byte* samples) const;
  /// Adds the kept channels in C,D,H,W order, unchecked.
  void add_to_hash(const Rows& rows, ValueHash& hash) const;

  /// Adds to each kept channel's the values as `mean` and `std` meet them. Missing ones count as not finite.
  void add_moments(const Rows& rows, std::vector<Moments>& moments) const;

  bool has_geometries() const { return !geometries_.empty(); }
  // These are only for data with patches.
  const Geometry& geometry(size_t shard) const { return geometries_[shard]; }
  /// Reads the part into `stored`, which it enlarges if it must, and returns how it lies there.
  InputFormat read(const Part& part, Checked checked, std::vector<std::byte>& stored) const;
  uint64_t hash(const Part& part, Checked checked) const;

 private:
  void lay_out(const std::string& axes);
  void keep_channels(const std::vector<int64_t>& listed);
  template <typename T>
  void read_filled(const Rows& rows, int64_t channel_stride, T* values) const;
  template <typename T>
  void fill(int64_t count, int64_t channel_stride, T* values) const;
  template <typename T>
  void read_checked(const Rows& rows, int64_t channel_stride, T* values) const;
  template <typename T>
  void add_moments(const T* values, int64_t count, int64_t channel_stride, std::vector<Moments>& moments) const;
  template <typename T>
  void standardise(const std::vector<Moments>& moments, int64_t count, int64_t channel_stride, T* values) const;
  std::vector<Moments> moments_of_volume(size_t shard, int64_t row) const;
  template <typename T>
  void check_values(const Rows& rows, int64_t channel_stride, const T* values) const;

  Column column_;
  ChannelMap channels_;
  InputTransform scaling_, transform_;  ///< They differ where each sample is standardised as it is read.
  bool standardises_ = false, fills_with_mean_ = false;
  std::vector<double> kept_fills_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<size_t, int64_t>, std::vector<Moments>> volume_moments_;  ///< by shard and row
  InputFormat format_;
  std::vector<double> fills_;  ///< what takes the place of each kept channel's missing values; empty to refuse them
  std::vector<Geometry> geometries_;
  std::vector<int64_t> kept_channels_;
  int64_t stored_channels_ = 1;
  int64_t channel_stride_ = 0;
};

}  // namespace hpctrain::data
