#pragma once

#include <vector>

#include "core/batch.hpp"
#include "core/roi.hpp"
#include "io/config/settings.hpp"

namespace hpctrain::data {

/// Takes a crop out of a sample on the host, with padding and one draw of the Distortions. A position whose nearest
/// source lies outside the sample is padding: 0 in the input, and in no loss. The draws must never change.
class Distortion {
 public:
  Distortion(const config::Distortions& amounts, uint64_t seed, const SampleKey& key, const Roi& crop,
             const Extent& sample);

  /// The part of the sample that the functions below read, which may be empty.
  const Roi& source() const { return source_; }
  /// Whether the crop is its source, so that they would only copy.
  bool is_in_place() const { return !resamples_ && source_ == crop_; }

  /// Both are normalised inputs, in C,D,H,W order.
  void take_input(const float* source, int64_t channels, float* crop) const;
  /// Both are as `kind` describes.
  void take_target(TargetKind kind, const std::byte* source, int64_t words, std::byte* crop) const;
  /// Applies the gain and the noise to the crop's input, but not to its padding. It must follow `take_input`.
  void change_values(float* crop, int64_t count) const;

 private:
  /// Where along one axis of the source a position lies.
  struct Tap {
    int64_t low = 0, high = 0;  ///< times the axis's stride
    float weight = 0;           ///< of `high`
    bool is_inside = false;

    int64_t nearest() const { return weight < 0.5F ? low : high; }
  };
  struct Strides {
    int64_t channel, position;
  };

  double depth_of(int64_t d) const;
  std::pair<double, double> in_plane(int64_t h, int64_t w) const;
  Tap tap_at(int axis, double coordinate, int64_t stride) const;
  template <typename T>
  void take(const T* source, Strides from, int64_t channels, T padding, T* crop, Strides to) const;
  template <typename T>
  void resample(const T* source, Strides from, int64_t channels, T padding, T* crop, Strides to) const;

  Roi crop_, source_;
  Extent sample_;
  bool resamples_;
  double step_ = 1;  ///< in the sample, for one position of the crop
  double sine_ = 0, cosine_ = 1;
  float gain_ = 1, noise_;
  uint64_t noise_key_ = 0;
};

}  // namespace hpctrain::data
