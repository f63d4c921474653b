#pragma once

#include <vector>

#include "io/data/sampling/tile_sampler.hpp"
#include "io/data/worker_pool.hpp"
#include "runtime/outputs/inference.hpp"

namespace hpctrain::outputs {

/// Takes blended regions, in D,H,W,C order.
class RegionSink {
 public:
  virtual ~RegionSink() = default;
  virtual void take(int64_t sample, const Roi& roi, std::span<const float> values) = 0;
  /// All of this rank's slabs below that number have been taken.
  virtual void finish(int64_t slabs) = 0;
};

/// Averages overlapping tiles with Gaussian weights. It holds the sums of one layer of one column, in a ring along the
/// sweep axis, and hands each row of cells on as soon as no later tile reaches it.
class Blender {
 public:
  /// `tile` is the model's output.
  Blender(const Shape& tile, int threads, ThreadStarter& starter);

  /// Takes the `index`th tile of the sweep, in D,H,W,C order. They must come in order.
  void add(const data::Sweep& sweep, int64_t index, const float* values, RegionSink& sink);

 private:
  void begin(const data::Sweep& sweep);
  /// The place in the ring of a position of the sweep.
  int64_t place_of(int64_t d, int64_t h, int64_t w) const;
  template <typename Visit>
  void share_lines(const Roi& roi, Visit visit);
  void accumulate(const Roi& tile, const float* values);
  void emit(int64_t sample, const Roi& roi, RegionSink& sink);

  Shape tile_;
  std::vector<float> tile_weights_;
  data::WorkerPool pool_;
  Roi region_;   ///< of the present sweep
  Extent ring_;  ///< its size, but no more than a tile along the sweep axis
  std::vector<float> sums_, weights_, means_;
};

}  // namespace hpctrain::outputs
