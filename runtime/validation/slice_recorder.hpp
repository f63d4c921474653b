#pragma once

#include <span>
#include <vector>

#include "core/roi.hpp"
#include "io/data/dataset.hpp"
#include "io/output/slices.hpp"

namespace hpctrain::validation {

/// Keeps one plane of each of a few validation samples, and picks the model's output there as it passes by. The plane
/// is the one with the most foreground, and is thinned to the size of a picture.
class SliceRecorder {
 public:
  static constexpr int64_t most_samples = 3;

  /// It has no slices.
  SliceRecorder() = default;
  /// The model's `output` must have the positions of its input. All ranks call it.
  SliceRecorder(const data::Dataset& dataset, const std::vector<int64_t>& samples, const Shape& output,
                const LossOptions& loss, RankGroup& ranks);

  /// `values` are the model's output, in D,H,W,C order.
  void add(int64_t sample, const Roi& roi, std::span<const float> values);
  /// Returns the slices with what all ranks have added since the last call. All ranks call it.
  output::Slices gather(RankGroup& ranks);

  struct Plane {
    int64_t sample = 0;
    Roi window;
    int64_t step = 1;
    output::Slice slice;

    template <typename Self, typename Message>
    static void members(Self& self, Message& message) {
      message(self.sample, self.window, self.step, self.slice);
    }
  };

 private:
  struct Pixel {
    size_t plane, place;
    float value;
  };

  int64_t channels_ = 1;
  LossKind loss_{};
  bool of_classes_ = false;
  std::vector<Plane> planes_;
  std::vector<Pixel> added_;
};

}  // namespace hpctrain::validation
