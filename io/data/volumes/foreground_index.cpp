#include "io/data/volumes/foreground_index.hpp"

#include <xxhash.h>

#include <algorithm>
#include <map>
#include <utility>

#include "io/data/shared_work.hpp"
#include "io/data/volumes/position_hash.hpp"

namespace hpctrain::data {
namespace {

using SampleAndClass = std::pair<int64_t, int64_t>;

/// Keeps the positions with the smallest hashes. That is a uniform draw, and two such draws merge into another.
class BottomK {
 public:
  explicit BottomK(size_t most) : most_(most) {}

  void add(int64_t position) {
    if (priority(position) > threshold_) return;
    positions_.push_back(position);
    if (positions_.size() == 2 * most_) trim();
  }
  ForegroundIndex::Positions take() {
    trim();
    return {positions_.begin(), positions_.end()};
  }

 private:
  static uint64_t priority(int64_t position) { return mix_bits(position + 1); }
  void trim() {
    std::ranges::sort(positions_, {}, priority);
    if (positions_.size() < most_) return;
    positions_.resize(most_);
    threshold_ = priority(positions_.back());
  }

  size_t most_;
  uint64_t threshold_ = UINT64_MAX;
  ForegroundIndex::Positions positions_;
};

class ForegroundDraws {
 public:
  /// The more samples and classes there are, the fewer positions each keeps, so that the index stays small.
  ForegroundDraws(int64_t samples, int64_t classes)
      : most_(std::clamp<int64_t>((1 << 22) / samples / classes, 16, 4096)) {}

  void add(SampleAndClass key, int64_t position) {
    // Neighbouring positions mostly share a class.
    if (last_ == draws_.end() || last_->first != key) last_ = draws_.try_emplace(key, most_).first;
    last_->second.add(position);
  }
  std::map<SampleAndClass, BottomK>& all() { return draws_; }

 private:
  size_t most_;
  std::map<SampleAndClass, BottomK> draws_;
  std::map<SampleAndClass, BottomK>::iterator last_ = draws_.end();
};

template <typename T>
void draw_from_piece(const Volumes& volumes, int64_t sample, const Roi& piece, ForegroundDraws& draws) {
  const int64_t words = volumes.target_words();
  std::vector<T> target(piece.size.volume() * words);
  volumes.read_target(sample, piece, reinterpret_cast<std::byte*>(target.data()));
  const Roi whole = whole_roi(volumes.extent_of(sample));
  for (int64_t word = 0; word < words; ++word) {
    for_each_line(piece, [&](int64_t d, int64_t h) {
      const T* line = &target[piece.index_of(d, h, piece.corner.w) * words + word];
      for (int64_t w = 0; w < piece.size.w; ++w) {
        const T value = line[w * words];
        if (value > 0.5)
          draws.add({sample, std::is_integral_v<T> ? static_cast<int64_t>(value) : word},
                    whole.index_of(d, h, piece.corner.w + w));
      }
    });
  }
}

uint64_t foreground_checksum(std::string_view body, std::string_view key) {
  return XXH3_64bits_withSeed(body.data(), body.size(), XXH3_64bits(key.data(), key.size()));
}

}  // namespace

ForegroundIndex::ForegroundIndex(const Volumes& volumes, int64_t classes, RankGroup& ranks) : samples_(volumes.size()) {
  const std::vector<SamplePiece> pieces = volumes.target_pieces();
  ForegroundDraws own(volumes.size(), classes);
  const auto draw = volumes.target_kind() == TargetKind::labels ? draw_from_piece<int32_t> : draw_from_piece<float>;
  share_checks(ranks, std::ssize(pieces),
               [&](int64_t task) { draw(volumes, pieces[task].sample, pieces[task].roi, own); });

  MessageWriter mine;
  mine(own.all().size());
  for (auto& [key, positions] : own.all()) mine(key.first, key.second, positions.take());
  ForegroundDraws merged(volumes.size(), classes);
  for (const std::string& bytes : ranks.all_gather(mine.bytes())) {
    MessageReader theirs(bytes);
    for (size_t left = theirs.count(); left > 0; --left) {
      SampleAndClass key;
      Positions positions;
      theirs(key.first, key.second, positions);
      for (const int64_t position : positions) merged.add(key, position);
    }
  }
  for (auto& [key, positions] : merged.all()) samples_[key.first].push_back(positions.take());
}

ForegroundIndex::ForegroundIndex(std::string_view bytes, std::string_view key) {
  uint64_t checksum = 0;
  if (bytes.size() < sizeof(checksum)) return;
  MessageReader reader(bytes);
  reader(checksum);
  if (checksum == foreground_checksum(bytes.substr(sizeof(checksum)), key)) reader(samples_);
}

std::string ForegroundIndex::encode(std::string_view key) const {
  MessageWriter head, body;
  body(samples_);
  head(foreground_checksum(body.bytes(), key));
  return head.bytes() + body.bytes();
}

bool ForegroundIndex::has_foreground() const {
  return std::ranges::any_of(samples_, [](const auto& classes) { return !classes.empty(); });
}

Error no_foreground() {
  return {ExitCode::bad_config, "data.foreground is set, but no sample of data.train has a class other than 0",
          "Check data.target, data.classes and train.ignore_index, or take data.foreground out."};
}

}  // namespace hpctrain::data
