#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "io/data/dataset.hpp"
#include "io/data/sampling/block_order.hpp"
#include "io/data/worker_pool.hpp"

namespace hpctrain::data {

/// One rank's part of the shuffle buffer (data.window): the decoded blocks of its lanes. It decodes a lane's next
/// segment while the present one is drawn from, so that the load is steady. So it holds up to two segments a lane.
class ShuffleBuffer {
 public:
  /// Without a seed the blocks are taken in stored order. Unless `buffered` it only works the order out.
  ShuffleBuffer(const Dataset& dataset, Lanes lanes, std::optional<uint64_t> seed, bool buffered, WorkerPool& pool);

  /// Where a sample is buffered. If `input` is null it must be read from the Dataset, which then reports any error.
  struct Source {
    int64_t sample = 0;
    const std::byte* input = nullptr;
    const std::byte* target = nullptr;
  };
  /// Finds the samples at the positions from `first` on. They are valid until the next call, unless it was stopped.
  void find(int64_t epoch, int64_t first, std::span<Source> sources, const std::stop_token& stop);

 private:
  struct Piece {
    Memory samples;  ///< null until it is queued
    bool valid = false;
  };
  struct LoadedSegment {
    Segment segment;
    std::vector<Piece> pieces;
    size_t read_ahead = 0;  ///< how many of its pieces are queued
  };
  struct Lane {
    std::unique_ptr<LoadedSegment> present;
    std::unique_ptr<LoadedSegment> next;
    int64_t place = 0;  ///< the last that was drawn
  };
  struct PieceOf {
    LoadedSegment* owner;
    size_t number;
  };

  void start_epoch(int64_t epoch);
  LoadedSegment& move_to(BlockOrder::Place place);
  std::unique_ptr<LoadedSegment> segment_at(BlockOrder::Place place) const;
  void read_ahead(int64_t number, Lane& lane);
  void queue(PieceOf piece);
  void load(PieceOf piece) const;
  void recycle();

  const Dataset& dataset_;
  Lanes shape_;
  std::optional<uint64_t> seed_;
  bool buffered_;
  WorkerPool& pool_;
  size_t targets_offset_;  ///< within a piece
  std::optional<int64_t> epoch_;
  std::optional<BlockOrder> order_;
  std::map<int64_t, Lane> lanes_;
  std::vector<std::unique_ptr<LoadedSegment>> finished_;  ///< to which the last call's sources may still point
  std::vector<Memory> spare_;
  std::vector<PieceOf> queued_;
  std::vector<PieceOf> drawn_;
};

}  // namespace hpctrain::data
