#pragma once

#include <vector>

#include "io/config/settings.hpp"
#include "io/data/sampling/sampler.hpp"
#include "io/data/volumes/foreground_index.hpp"

namespace hpctrain::data {

/// Random patches for training. Resumed runs rely on its draws, so they must never change.
class PatchSampler final : public Sampler {
 public:
  /// `volumes` must outlive it.
  PatchSampler(const Volumes& volumes, const config::DataSettings& settings);

  int64_t size() const override { return starts_.back(); }
  Crop crop(uint64_t seed, int64_t epoch, int64_t number) const override;

  /// Whether a patch may reach outside its sample.
  bool pads() const { return pads_; }
  /// If so, `set_foreground` must come before `crop`.
  bool needs_foreground() const { return share_ > 0; }
  void set_foreground(ForegroundIndex index) { foreground_ = std::move(index); }

 private:
  bool is_centred_on_foreground(uint64_t seed, int64_t epoch, int64_t number) const;

  const Volumes& volumes_;
  Extent patch_;
  int rank_;
  double share_;
  int64_t shift_;
  bool pads_;
  std::vector<int64_t> starts_{0};  ///< the number of each run's first patch, and then their count
  ForegroundIndex foreground_;
};

}  // namespace hpctrain::data
