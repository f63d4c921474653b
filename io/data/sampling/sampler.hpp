#pragma once

#include "core/batch.hpp"
#include "core/shape.hpp"

namespace hpctrain::data {

/// Where an item of a batch comes from: a box of the patch's size in a sample. It may reach outside the sample.
struct Crop {
  int64_t sample = 0;
  Extent corner{0, 0, 0};
  int64_t number = 0;  ///< among the epoch's items in stored order, from which its random draws follow
};

/// A pure function from a place in an epoch to a crop, so that ranks, threads and resumes change nothing.
class Sampler {
 public:
  virtual ~Sampler() = default;
  /// The items of an epoch.
  virtual int64_t size() const = 0;
  /// Returns the item with that number. The loader decides their order.
  virtual Crop crop(uint64_t seed, int64_t epoch, int64_t number) const = 0;
};

/// Where a patch starts along an axis that is shorter than it, so that both sides get half of the padding.
inline int64_t centred_start(int64_t size, int64_t patch) { return -((patch - size) / 2); }

}  // namespace hpctrain::data
