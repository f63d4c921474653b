#include "io/data/sampling/shuffle_buffer.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/aligned_memory.hpp"
#include "core/error.hpp"
#include "io/data/sampling/reading_plan.hpp"

namespace hpctrain::data {

ShuffleBuffer::ShuffleBuffer(const Dataset& dataset, Lanes lanes, std::optional<uint64_t> seed, bool buffered,
                             WorkerPool& pool)
    : dataset_(dataset),
      shape_(lanes),
      seed_(seed),
      buffered_(buffered),
      pool_(pool),
      targets_offset_(round_up(dataset.plan().blocks.most_rows() * dataset.input_format().sample_bytes(), 8)) {}

void ShuffleBuffer::find(int64_t epoch, int64_t first, std::span<Source> sources, const std::stop_token& stop) {
  if (epoch != epoch_) start_epoch(epoch);
  recycle();
  queued_.clear();
  drawn_.clear();
  for (Source& source : sources) {
    const BlockOrder::Place place = order_->place_of(first++);
    LoadedSegment& loaded = move_to(place);
    const auto [piece, offset] = loaded.segment.draw(place.place);
    source = {loaded.segment.pieces[piece].first + offset};
    if (!buffered_) continue;
    drawn_.push_back({&loaded, piece});
    queue(drawn_.back());
  }
  if (!buffered_) return;

  for (auto& [number, lane] : lanes_) read_ahead(number, lane);
  pool_.run(std::ssize(queued_), [&](int64_t task) {
    if (!stop.stop_requested()) load(queued_[task]);
  });
  for (size_t index = 0; index < sources.size(); ++index) {
    const auto [owner, number] = drawn_[index];
    const Piece& piece = owner->pieces[number];
    if (!piece.valid) continue;
    const int64_t offset = sources[index].sample - owner->segment.pieces[number].first;
    sources[index].input = piece.samples.get() + offset * dataset_.input_format().sample_bytes();
    sources[index].target = piece.samples.get() + targets_offset_ + offset * dataset_.target_bytes();
  }
}

void ShuffleBuffer::start_epoch(int64_t epoch) {
  for (auto& [number, lane] : std::exchange(lanes_, {})) {
    finished_.push_back(std::move(lane.present));
    finished_.push_back(std::move(lane.next));
  }
  epoch_ = epoch;
  order_.emplace(dataset_.plan().blocks, shape_, seed_, epoch);
}

ShuffleBuffer::LoadedSegment& ShuffleBuffer::move_to(BlockOrder::Place place) {
  Lane& lane = lanes_[place.lane];
  lane.place = place.place;
  while (!lane.present || !lane.present->segment.holds(place.place)) {
    finished_.push_back(std::exchange(lane.present, lane.next ? std::move(lane.next) : segment_at(place)));
  }
  return *lane.present;
}

std::unique_ptr<ShuffleBuffer::LoadedSegment> ShuffleBuffer::segment_at(BlockOrder::Place place) const {
  auto loaded = std::make_unique<LoadedSegment>(LoadedSegment{order_->segment_at(place)});
  loaded->pieces.resize(loaded->segment.pieces.size());
  return loaded;
}

void ShuffleBuffer::read_ahead(int64_t number, Lane& lane) {
  const Segment& present = lane.present->segment;
  if (present.end == order_->lane_start(number + 1)) return;
  if (!lane.next) lane.next = segment_at({number, present.end});
  LoadedSegment& next = *lane.next;
  // The next segment is prefetched at the pace at which the present one is drawn, so that both end together.
  const int64_t due = next.segment.end - (present.end - lane.place);
  for (; next.read_ahead < next.pieces.size(); ++next.read_ahead) {
    const bool is_due = next.segment.piece_starts[next.read_ahead] + next.segment.pieces[next.read_ahead].count <= due;
    const bool a_thread_is_idle = queued_.size() % pool_.size() != 0;
    if (!is_due && !a_thread_is_idle) return;
    queue({&next, next.read_ahead});
  }
}

void ShuffleBuffer::queue(PieceOf piece) {
  Memory& samples = piece.owner->pieces[piece.number].samples;
  if (samples) return;
  if (spare_.empty()) {
    samples = allocate_aligned(targets_offset_ + dataset_.plan().blocks.most_rows() * dataset_.target_bytes());
  } else {
    samples = std::move(spare_.back());
    spare_.pop_back();
  }
  queued_.push_back(piece);
}

void ShuffleBuffer::load(PieceOf piece) const {
  const SampleRange range = piece.owner->segment.pieces[piece.number];
  Piece& loaded = piece.owner->pieces[piece.number];
  std::vector<int64_t> samples(range.count);
  std::iota(samples.begin(), samples.end(), range.first);
  try {
    dataset_.read(samples, loaded.samples.get(), loaded.samples.get() + targets_offset_);
    loaded.valid = true;
  } catch (const Error&) {
    // The error is raised later, by the batch that draws the bad sample, however far ahead this was read.
    loaded.valid = false;
  }
}

void ShuffleBuffer::recycle() {
  for (const auto& loaded : finished_) {
    if (!loaded) continue;
    for (Piece& piece : loaded->pieces) {
      if (piece.samples) spare_.push_back(std::move(piece.samples));
    }
  }
  finished_.clear();
}

}  // namespace hpctrain::data
